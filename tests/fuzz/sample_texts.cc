#include "tests/fuzz/samples.h"

namespace lockstep::fuzz {

std::vector<std::string> SampleTokenizers() {
  return {R"json({
"added_tokens": [{"id": 9, "content": "<e>", "special": true, "lstrip": true, "rstrip": true}],
"normalizer": {"type": "NFC"},
"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
  {"type": "Split", "pattern": {"Regex": "\\p{L}+|\\s+(?!\\S)"}, "behavior": "Isolated", "invert": false},
  {"type": "Digits", "individual_digits": true}, {"type": "Punctuation", "behavior": "MergedWithPrevious"},
  {"type": "ByteLevel", "add_prefix_space": true, "use_regex": true}]},
"post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"}]},
"model": {"type": "BPE", "ignore_merges": true, "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4},
  "merges": [["a", "b"], ["Ġ", "ab"]]}})json",
          R"json({
"added_tokens": [{"id": 9, "content": "ab", "normalized": true, "single_word": true}],
"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
  {"type": "Strip", "strip_left": true}, {"type": "NFKD"}, {"type": "StripAccents"}, {"type": "Lowercase"},
  {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": true},
"post_processor": {"type": "TemplateProcessing",
  "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"<s>": {"ids": [1]}}},
"model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": true, "fuse_unk": true,
  "vocab": {"<unk>": 0, "<s>": 1, "▁": 2, "a": 3, "▁a": 4, "<0x62>": 5}, "merges": ["▁ a"]}})json",
          R"json({
"normalizer": {"type": "BertNormalizer", "lowercase": true, "strip_accents": null, "clean_text": true},
"pre_tokenizer": {"type": "BertPreTokenizer"},
"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
"model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
  "max_input_chars_per_word": 9, "vocab": {"[UNK]": 0, "a": 3, "##b": 4}}})json"};
}

std::vector<std::string> SampleTemplates() {
  return {
      R"({% for m in messages %}{{ '<' + m['role'] + '>\n' + m.content | trim }}<e>
{% endfor %}{% if add_generation_prompt %}{{ "<assistant>\n" }}{% endif %})",
      R"({#- A note -#}{%- set ns = namespace(last=messages|length - 1, seen=false) %}
{%- for m in messages[::-1] if m.role != 'system' %}
{%- if not ns.seen and m.content is string and not(m.content.startswith('x') or loop.last) %}
{%- set ns.seen = true %}{% continue %}{% elif loop.index0 % 2 == 1 %}{% break %}
{%- else %}{{ m.content.split(' ')[-1].lstrip('\n') ~ loop.first }}{% endif %}{% endfor %})",
      R"({{ messages | tojson(indent=2) }}{{ strftime_now("%d %b %Y") if tools is not defined else 1 }}
{% for k, v in {'a': [1, 5 / 2, none], "b": 3 * 4 // 5} | items %}{{ k in 'abc' }}{{ v | tojson }}{% endfor %}
{{ range(1, 9, 2) | list | join(', ') | upper }}{{ missing | default('\u00e9' ~ 2) }}
{% if messages[0]['role'] == 'tool' %}{{ raise_exception('no') }}{% endif %})"};
}

std::vector<std::string> SampleLines() {
  return {
      R"({"text": "ab ab <e> é", "label": "good"})", R"({"prompt": "a b", "completion": " ab"})",
      R"({"messages": [{"role": "user", "content": "ab"}, {"role": "assistant", "content": "b a"}], "tools": []})",
      R"({"prompt": [{"role": "user", "content": "a"}], "completion": [{"role": "assistant", "content": "b"}]})",
      "\xEF\xBB\xBF{\"text\": \"ab\", \"label\": 1}\r\n\r\n{\"text\": \"b\", \"label\": 0}\n"};
}

std::vector<std::string> SampleConfigs() {
  const std::string sizes = R"("hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
"num_attention_heads": 2, "vocab_size": 9, "max_position_embeddings": 16, "hidden_act": "silu")";
  return {
      R"({"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1, "n_inner": 8, "n_positions": 16,
"vocab_size": 9, "activation_function": "gelu_new", "resid_pdrop": 0.1, "layer_norm_epsilon": 1e-5})",
      R"({"model_type": "llama", "num_key_value_heads": 1, "rope_theta": 500, "rope_scaling": {
"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
"original_max_position_embeddings": 8}, "tie_word_embeddings": true, )" +
          sizes + "}",
      R"({"model_type": "qwen3", "head_dim": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-6,
"layer_types": ["full_attention"], "pad_token_id": 0, )" +
          sizes + "}",
      R"({"model_type": "bert", "type_vocab_size": 2, "id2label": {"0": "no", "1": "yes"},
"architectures": ["BertForSequenceClassification"], )" +
          sizes + "}",
      R"({"model_type": "vit", "image_size": 8, "patch_size": 4, "num_channels": 3, "qkv_bias": true,
"size": {"height": 8}, "image_mean": [0.5, 0.5, 0.5], "image_std": 0.5, "resample": 3, )" +
          sizes + "}",
      R"({"model_type": "resnet", "embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1],
"layer_type": "bottleneck", "downsample_in_first_stage": false, "size": 8, "crop_pct": 0.875})"};
}

}  // namespace lockstep::fuzz
