#include "engine/text/text_encoder.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/strip.h"
#include "engine/formats/json.h"
#include "engine/text/jinja/template.h"
#include "engine/text/unicode.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {
namespace {

using jinja::Json;

std::string Beside(const std::string& path, const char* name) {
  return std::filesystem::path(path).replace_filename(name);
}

// What the files beside a tokenizer say.
struct TokenizerSettings {
  std::map<std::string, std::string> special_tokens;  // Such as eos_token.
  std::optional<std::string> chat_template;
  Tokens enders;

  explicit TokenizerSettings(const std::string& path) try {
    if (path.empty()) return;
    for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"})
      ReadTokenizerConfig(ReadJsonObjectIfAny(Beside(path, name)));
    const std::string own_file = Beside(path, "chat_template.jinja");
    if (std::error_code ignored; std::filesystem::exists(own_file, ignored))
      chat_template = absl::StripPrefix(MapFile(own_file).text(), unicode::kByteOrderMark);
    for (const char* name : {"config.json", "generation_config.json"}) {
      const nlohmann::json config = ReadJsonObjectIfAny(Beside(path, name));
      for (const nlohmann::json& id : config.value("eos_token_id", nlohmann::json())) {
        if (id.is_number_unsigned() && id < INT32_MAX) enders.push_back(id);
      }
    }
  } catch (const nlohmann::json::exception& error) {
    throw BadInput(Beside(path, "tokenizer_config.json"), ": ", JsonFault(error));
  }

  void ReadTokenizerConfig(const nlohmann::json& config) {
    for (const auto& [key, value] : config.items()) {
      if (key.ends_with("_token") && (value.is_string() || value.is_object()))
        special_tokens[key] = value.is_object() ? value.at("content") : value;
    }
    for (const nlohmann::json& one : config.value("chat_template", nlohmann::json())) {
      if (one.is_string() || one.at("name") == "default")
        chat_template = (one.is_string() ? one : one.at("template")).get<std::string>();
    }
  }
};

size_t SharedStart(const Tokens& a, const Tokens& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

class TextEncoder::Chat {
 public:
  Chat(const TokenizerSettings& settings, const std::string& path, std::string today)
      : name_("the chat template beside " + path), today_(std::move(today)) {
    for (const auto& [name, token] : settings.special_tokens) variables_[name] = token;
    variables_["documents"] = nullptr;
    fault_ = path.empty() ? "messages need a tokenizer with a chat template: set data.tokenizer"
                          : path +
                                " has no chat template beside it. Use a model that was tuned for "
                                "chat, or lines with a prompt and a completion";
    try {
      if (settings.chat_template &&
          unicode::FindInvalid(*settings.chat_template) != std::string::npos)
        throw BadInput("it is not UTF-8");
      if (settings.chat_template) template_.emplace(*settings.chat_template);
    } catch (const Error& error) {
      fault_ = absl::StrCat(name_, " cannot be used: ", error.what());
    }
  }

  // The first `count` messages, and perhaps the start of an answer.
  std::string Render(const Json& messages, size_t count, const Json& tools, bool prompts) const {
    if (!template_) throw UnusableTemplate(BadInput(fault_));
    std::map<std::string, jinja::Value> variables = variables_;
    variables["messages"] = Json(messages.begin(), messages.begin() + static_cast<int64_t>(count));
    variables["tools"] = tools;
    variables["add_generation_prompt"] = prompts;
    try {
      return template_->Render(std::move(variables), today_);
    } catch (const Error& error) {
      throw BadInput(name_, " fails: ", error.what());
    }
  }

 private:
  std::string name_;
  std::string today_;
  std::map<std::string, jinja::Value> variables_;
  std::optional<jinja::Template> template_;
  std::string fault_;  // Why there is none.
};

// One line, in whichever form it has.
class TextEncoder::Line {
 public:
  Line(const TextEncoder& encoder, const Json& line, const Options& options)
      : encoder_(encoder), tokenizer_(encoder.tokenizer_), line_(line), options_(options) {}

  TextSample Encode() && {
    if (!line_.is_object()) throw BadInput("a line must be a JSON object, not ", line_.type_name());
    if (options_.has_label) {
      Labelled();
    } else if (Has("messages")) {
      Conversation(Messages("messages"), 0);
    } else if (Has("prompt") && line_.at("prompt").is_array()) {
      Json messages = Messages("prompt");
      const size_t given = messages.size();
      for (const Json& message : Messages("completion")) messages.push_back(message);
      Conversation(messages, given);
    } else if (Has("completion") || (Has("prompt") && !Has("text"))) {
      Completion(Text("prompt"), Text("completion"));
    } else if (Has("text")) {
      Completion("", Text("text"));
    } else {
      throw BadInput(R"(it needs "text", or "prompt" and "completion", or "messages")");
    }
    if (options_.has_label) return std::move(sample_);
    CutTo(options_.length);
    if (options_.train_on == TrainOn::kAll) sample_.is_trained.assign(sample_.tokens.size(), true);
    sample_.is_trained.resize(sample_.tokens.size());
    return std::move(sample_);
  }

 private:
  // A table's rows have every column, with null for what they lack.
  bool Has(const char* key) const { return line_.contains(key) && !line_.at(key).is_null(); }

  const std::string& Text(const char* key) const {
    if (!Has(key)) throw BadInput("it has no \"", key, "\"");
    if (!line_.at(key).is_string())
      throw BadInput("its \"", key, "\" must be text, not ", line_.at(key).type_name());
    return line_.at(key).get_ref<const std::string&>();
  }

  const Json& Messages(const char* key) const {
    constexpr size_t kMostMessages = 1000;
    const auto is_message = [](const Json& one) {
      return one.is_object() && one.value("role", Json()).is_string() &&
             (one.value("content", Json()).is_string() || one.contains("tool_calls"));
    };
    if (!Has(key) || !line_.at(key).is_array() || line_.at(key).empty() ||
        line_.at(key).size() > kMostMessages || !std::ranges::all_of(line_.at(key), is_message)) {
      throw BadInput("its \"", key, "\" must be a list of 1 to ", kMostMessages,
                     R"( objects, each with a "role" and a "content" that are text)");
    }
    return line_.at(key);
  }

  void Add(const Tokens& tokens) {
    sample_.tokens.insert(sample_.tokens.end(), tokens.begin(), tokens.end());
  }

  void CutTo(int64_t length) {
    sample_.was_cut = std::ssize(sample_.tokens) > length;
    if (sample_.was_cut) sample_.tokens.resize(std::max<int64_t>(length, 0));
  }

  void Train(size_t begin, size_t end) {
    sample_.is_trained.resize(sample_.tokens.size());
    for (size_t i = begin; i < end; ++i) sample_.is_trained[i] = true;
  }

  void Labelled() {
    Add(tokenizer_.opening());
    Add(tokenizer_.Encode(Text("text")));
    CutTo(options_.length - std::ssize(tokenizer_.closing()));
    Add(tokenizer_.closing());
    if (std::ssize(sample_.tokens) > options_.length) sample_.tokens.resize(options_.length);
    if (!Has("label") || line_.at("label").is_structured())
      throw BadInput(
          R"(it needs a "label", as a number or a name, since the model is a classifier)");
    const Json& label = line_.at("label");
    if (label.is_string()) sample_.label_name = label.get<std::string>();
    if (label.is_boolean()) sample_.label = label.get<bool>() ? 1 : 0;
    if (label.is_number())
      sample_.label = static_cast<float>(std::clamp(label.get<double>(), -1e38, 1e38));
  }

  // The two are tokenized as one text, so a token that spans them is the completion's.
  void Completion(const std::string& prompt, const std::string& completion) {
    const Tokens both = tokenizer_.Encode(prompt + completion);
    Add(tokenizer_.opening());
    Add(both);
    Add(tokenizer_.closing());
    const Tokens& enders = encoder_.enders_;
    if (!enders.empty() && (sample_.tokens.empty() || sample_.tokens.back() != enders.front()))
      Add({enders.front()});
    Train(tokenizer_.opening().size() + SharedStart(tokenizer_.Encode(prompt), both),
          sample_.tokens.size());
  }

  void Conversation(const Json& messages, size_t first_trained) {
    const Json tools = line_.value("tools", Json());
    const auto render = [&](size_t count, bool prompts) {
      return encoder_.chat_->Render(messages, count, tools, prompts);
    };
    const std::string whole = render(messages.size(), false);
    Add(tokenizer_.Encode(whole));
    if (options_.train_on == TrainOn::kAll) return;
    std::vector<size_t> answers;
    for (size_t i = std::max<size_t>(first_trained, 1); i < messages.size(); ++i) {
      if (messages[i].at("role") == "assistant") answers.push_back(i);
    }
    if (answers.empty()) throw BadInput("it has no answer of the assistant to train on");
    if (options_.train_on == TrainOn::kLast) answers = {answers.back()};
    const auto place_of = [&](std::string_view start) {
      return SharedStart(tokenizer_.Encode(start), sample_.tokens);
    };
    for (const size_t answer : answers) {
      const std::string before = render(answer, true);
      if (!whole.starts_with(before)) {
        throw BadInput(
            "the chat template rewrites earlier messages, so the assistant's words "
            "cannot be told apart. Set data.train_on to last or all");
      }
      const size_t begin = place_of(before);
      if (std::cmp_greater_equal(begin, options_.length)) break;
      const size_t end = EndOfAnswer(whole, before.size(), render(answer + 1, false));
      Train(begin, place_of(std::string_view(whole).substr(0, end)));
    }
  }

  // Qwen3's template prints an answer otherwise when it is the last, but closes it the same way:
  // with a special token, and what follows that.
  size_t EndOfAnswer(const std::string& whole, size_t begin, const std::string& as_last) const {
    if (whole.starts_with(as_last)) return as_last.size();
    const Tokens tokens = tokenizer_.Encode(as_last);
    const auto last = std::find_if(tokens.rbegin(), tokens.rend(),
                                   [&](int32_t id) { return tokenizer_.IsSpecial(id); });
    const size_t own =
        last == tokens.rend() ? std::string::npos : as_last.rfind(tokenizer_.BytesOf(*last));
    const size_t found = own == std::string::npos ? own : whole.find(as_last.substr(own), begin);
    if (found == std::string::npos) {
      throw BadInput(
          "the chat template does not show where an answer ends. Set data.train_on to "
          "last or all");
    }
    return found + as_last.size() - own;
  }

  const TextEncoder& encoder_;
  const Tokenizer& tokenizer_;
  const Json& line_;
  const Options& options_;
  TextSample sample_;
};

TextEncoder::TextEncoder(const std::string& tokenizer_path, std::string today)
    : tokenizer_(tokenizer_path.empty() ? Tokenizer() : Tokenizer(tokenizer_path)) {
  TokenizerSettings settings(tokenizer_path);
  chat_ = std::make_unique<Chat>(settings, tokenizer_path, std::move(today));
  enders_ = settings.enders;
  if (const std::optional<int32_t> own = tokenizer_.Find(settings.special_tokens["eos_token"]))
    enders_.insert(enders_.begin(), *own);
}

TextEncoder::~TextEncoder() = default;

bool TextEncoder::NeedsDate(const std::string& tokenizer_path) {
  return TokenizerSettings(tokenizer_path).chat_template.value_or("").find("strftime_now") !=
         std::string::npos;
}

TextSample TextEncoder::Sample(std::string_view line, std::string_view where,
                               const Options& options) const {
  const Json json = ParseJson<Json>(line, where);
  try {
    return Line(*this, json, options).Encode();
  } catch (const UnusableTemplate&) {
    throw;
  } catch (const Error& error) {
    throw BadInput(where, ": ", error.what());
  }
}

Tokens TextEncoder::Prompt(const std::string& text, bool as_chat) const {
  if (unicode::FindInvalid(text) != std::string::npos) throw BadInput("the prompt is not UTF-8");
  if (as_chat) {
    const Json message = {{"role", "user"}, {"content", text}};
    return tokenizer_.Encode(chat_->Render(Json::array({message}), 1, nullptr, /*prompts=*/true));
  }
  Tokens tokens = tokenizer_.opening();
  std::ranges::copy(tokenizer_.Encode(text), std::back_inserter(tokens));
  return tokens;
}

}  // namespace lockstep
