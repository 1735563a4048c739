"""Varied lines of text, and tokenizers of each kind that are trained on them."""

import functools
import inspect
import random
import unicodedata

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

SCRIPTS = [
    (0x21, 0x7E),
    (0xA1, 0x17F),  # Latin with accents.
    (0x300, 0x36F),  # Combining marks.
    (0x391, 0x3C9),
    (0x410, 0x44F),
    (0x621, 0x669),
    (0x905, 0x96F),
    (0xE01, 0xE3A),
    (0x2010, 0x205E),
    (0x3041, 0x30FF),
    (0x4E00, 0x4FFF),
    (0xAC00, 0xAE00),
    (0xFF01, 0xFF9F),  # Wide forms.
    (0x1F600, 0x1F64F),
]
SPACES = [" "] * 20 + ["", "  ", "\t", "\n", "\r\n", " \n\n ", "\xa0", "\u2003", "\u3000", "\u200b"]
ODDITIES = (
    "it's I'LL we'Ve 12345678 3.14 ½ ﬁ İstanbul ΟΔΟΣ Straße e\u0301"
    " \x00 \x1c \x85 \ufffd \ufeff ▁ ## 👨\u200d👩\u200d👧 🇫🇷 ❤️"
    " <|endoftext|> <|im_start|> [MASK] [CLS] <s> </s> <mask> Lockstep Locksteps"
)
# The patterns that Llama 3's and Qwen's tokenizer.json split text by differ only in digits.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@functools.cache
def varied_lines(count=10_000):
    draw = random.Random(0)
    code = [line for one in (inspect, random) for line in inspect.getsource(one).splitlines()]

    def word():
        if draw.random() < 0.3:
            return draw.choice(ODDITIES.split(" "))
        if draw.random() < 0.4:
            return draw.choice(code).strip()[:20]
        low, high = draw.choice(SCRIPTS)
        letters = (chr(draw.randint(low, high)) for _ in range(draw.randint(1, 6)))
        return "".join(one for one in letters if unicodedata.category(one) != "Cn")

    def line():
        return "".join(draw.choice(SPACES) + word() for _ in range(draw.randint(0, 12)))

    lines = [draw.choice(code) if i % 4 == 0 else line().removeprefix(" ") for i in range(count)]
    return [*lines, "", " ", "a" * 5000, " " * 5000, "字" * 2000]


def trained(model, trainer, normalizer, pre_tokenizer):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(varied_lines()[:1500], trainer)
    tokenizer.add_tokens(
        [AddedToken("<mask>", lstrip=True, rstrip=True), AddedToken("Lockstep", single_word=True)]
    )
    return tokenizer


def byte_level(digits=r"\p{N}", normalizer=None, special=("<|endoftext|>",), size=3000, **options):
    split = pre.Split(Regex(WORDS.replace("DIGITS", digits)), "isolated")
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(special),
        initial_alphabet=pre.ByteLevel.alphabet(),
        show_progress=False,
    )
    stages = pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer = trained(models.BPE(**options), trainer, normalizer, stages)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_piece(normalizer, pre_tokenizer):
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=3000, special_tokens=special, limit_alphabet=500, show_progress=False
    )
    model = models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    tokenizer = trained(model, trainer, normalizer, pre_tokenizer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def word_piece(**options):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trainer = trainers.WordPieceTrainer(special_tokens=special, show_progress=False)
    model = models.WordPiece(unk_token="[UNK]")
    tokenizer = trained(model, trainer, norm.BertNormalizer(**options), pre.BertPreTokenizer())
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


TOKENIZERS = {
    "as-llama3": lambda: byte_level(r"\p{N}{1,3}", ignore_merges=True),
    "as-qwen": lambda: byte_level(normalizer=norm.NFC()),
    "as-llama2": lambda: sentence_piece(
        norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), None
    ),
    "as-mistral": lambda: sentence_piece(None, pre.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": lambda: sentence_piece(
        norm.Sequence([norm.NFKC(), norm.Lowercase(), norm.Strip()]), pre.Metaspace()
    ),
    "uncased": word_piece,
    "cased": lambda: word_piece(lowercase=False),
}
