#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/base/number_text.h"
#include "scheduler/job/job_file.h"
#include "scheduler/job/keys.h"
#include "scheduler/job/scalars.h"
#include "yaml-cpp/emitter.h"

namespace lockstep {
namespace {

class JobWriter {
  using Message = google::protobuf::Message;

 public:
  std::string Write(const proto::Job& job) {
    WriteSection(job);
    return absl::StrCat(out_.c_str(), "\n");
  }

 private:
  // YAML 1.1 readers, PyYAML among them, take "1e-08" for text and "1.0e-08" for a number.
  static std::string NumberText(double value) {
    std::string text = ExactText(value);
    const size_t exponent = text.find('e');
    if (exponent != std::string::npos && !absl::StrContains(text, '.')) text.insert(exponent, ".0");
    return text;
  }

  // Quotes whatever some reader could take for anything but text.
  void WriteText(const std::string& text) {
    const auto ordinary = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains("_./-", c);
    };
    const bool plain = text.size() > 1 && (absl::ascii_isalpha(text[0]) || text[0] == '/') &&
                       std::ranges::all_of(text, ordinary) && !ParseBool(text).has_value() &&
                       !absl::EqualsIgnoreCase(text, "null");
    if (!plain) out_ << YAML::DoubleQuoted;
    out_ << text;
  }

  static const Field& ChoiceIn(const Message& message) {
    return *message.GetReflection()->GetOneofFieldDescriptor(message,
                                                             SelectorOf(*message.GetDescriptor()));
  }

  void WriteSection(const Message& message) {
    out_ << YAML::BeginMap;
    if (const Selector* selector = SelectorOf(*message.GetDescriptor())) {
      const Field& choice = ChoiceIn(message);
      out_ << std::string(selector->name()) << std::string(choice.name());
      WriteKeys(message.GetReflection()->GetMessage(message, &choice));
    }
    WriteKeys(message);
    out_ << YAML::EndMap;
  }

  void WriteKeys(const Message& message) {
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    for (const Field* field : KeyFields(*message.GetDescriptor())) {
      out_ << std::string(field->name());
      const bool unset =
          field->is_repeated()
              ? reflection.FieldSize(message, field) == 0 && KeyOf(*field).preset().empty()
              : field->has_presence() && !reflection.HasField(message, field);
      if (unset && KeyOf(*field).or_auto()) {
        out_ << "auto";
      } else if (unset) {
        out_ << YAML::LowerNull << YAML::Null;
      } else if (field->message_type() == proto::NamedPath::descriptor()) {
        WriteNamedPaths(message, *field);
      } else if (field->is_repeated()) {
        WriteList(message, *field);
      } else {
        WriteValue(message, *field, std::nullopt);
      }
    }
  }

  void WriteList(const Message& message, const Field& field) {
    const bool tall = field.message_type() != nullptr || KeyOf(field).form() != proto::Key::PLAIN;
    out_ << (tall ? YAML::Block : YAML::Flow) << YAML::BeginSeq;
    for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) {
      WriteValue(message, field, i);
    }
    out_ << YAML::EndSeq;
  }

  void WriteValue(const Message& message, const Field& field, std::optional<int> item) {
    const google::protobuf::Reflection& r = *message.GetReflection();
    const Field* f = &field;
    switch (field.cpp_type()) {
      case Field::CPPTYPE_MESSAGE:
        return item ? WriteLayer(r.GetRepeatedMessage(message, f, *item))
                    : WriteSection(r.GetMessage(message, f));
      case Field::CPPTYPE_STRING:
        return WriteText(EscapeVariables(item ? r.GetRepeatedString(message, f, *item)
                                              : r.GetString(message, f)));
      case Field::CPPTYPE_DOUBLE: {
        const double value =
            item ? r.GetRepeatedDouble(message, f, *item) : r.GetDouble(message, f);
        const proto::Key::Form form = KeyOf(field).form();
        const auto text = form == proto::Key::DURATION ? SecondsText : NumberText;
        out_ << (form == proto::Key::BYTES ? ExactBytesText : text)(value);
        return;
      }
      case Field::CPPTYPE_BOOL:
        out_ << (item ? r.GetRepeatedBool(message, f, *item) : r.GetBool(message, f));
        return;
      case Field::CPPTYPE_INT32:
        out_ << absl::StrCat(item ? r.GetRepeatedInt32(message, f, *item) : r.GetInt32(message, f));
        return;
      default:
        out_ << absl::StrCat(item ? r.GetRepeatedInt64(message, f, *item) : r.GetInt64(message, f));
    }
  }

  void WriteLayer(const Message& layer) {
    const Field& kind = ChoiceIn(layer);
    if (kind.message_type()->field_count() == 0) {
      out_ << std::string(kind.name());
      return;
    }
    out_ << YAML::BeginMap << std::string(kind.name()) << YAML::Flow;
    WriteSection(layer.GetReflection()->GetMessage(layer, &kind));
    out_ << YAML::EndMap;
  }

  void WriteNamedPaths(const Message& message, const Field& field) {
    const int count = message.GetReflection()->FieldSize(message, &field);
    const auto at = [&](int i) -> const proto::NamedPath& {
      return static_cast<const proto::NamedPath&>(
          message.GetReflection()->GetRepeatedMessage(message, &field, i));
    };
    if (count == 1 && at(0).name() == field.name()) return WriteText(EscapeVariables(at(0).path()));
    out_ << YAML::BeginMap;
    for (int i = 0; i < count; ++i) {
      WriteText(at(i).name());
      WriteText(EscapeVariables(at(i).path()));
    }
    out_ << YAML::EndMap;
  }

  YAML::Emitter out_;
};

}  // namespace

std::string JobToYaml(const proto::Job& job) { return JobWriter().Write(job); }

}  // namespace lockstep
