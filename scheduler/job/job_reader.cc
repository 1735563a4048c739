#include "scheduler/job/job_reader.h"

#include "absl/strings/match.h"
#include "scheduler/job/scalars.h"

namespace lockstep {
namespace {

// Walks the YAML and the messages of job.proto together.
class JobReader {
  using Entry = YamlNode::Entry;
  using Kind = YamlNode::Kind;
  using Message = google::protobuf::Message;

 public:
  JobReader(const Folders& folders, Origins& origins) : folders_(folders), origins_(origins) {}

  void ReadSection(const Entry& section, const std::string& path, Message& message) {
    const Selector* selector = SelectorOf(*message.GetDescriptor());
    if (section.value->kind != Kind::kMap && section.value->kind != Kind::kNull) {
      throw section.place.Refuse(Quoted(path), " must be a map, such as ", Example(message),
                                 ", not ", section.value->Describe());
    }
    const Field* choice = selector ? ReadChoice(section, path, *selector) : nullptr;
    for (const Entry& entry : section.value->entries) {
      CheckKnown(entry, path, *message.GetDescriptor(), choice);
      origins_.Record(JoinKey(path, entry.key), entry.place.ToString());
    }
    if (choice) ReadKeys(section, path, *message.GetReflection()->MutableMessage(&message, choice));
    ReadKeys(section, path, message);
  }

 private:
  static std::string Example(const Message& message) {
    const MessageType& type = *message.GetDescriptor();
    if (const Selector* selector = SelectorOf(type)) {
      return absl::StrCat("{", selector->name(), ": ", KeyOf(*selector).preset(), "}");
    }
    return type.field_count() == 0 ? "{}" : absl::StrCat("{", type.field(0)->name(), ": ...}");
  }

  // The entry for a key, unless it is left out or null.
  static const Entry* Given(const Entry& section, std::string_view name) {
    const Entry* entry = section.value->Find(name);
    return entry != nullptr && entry->value->kind != Kind::kNull ? entry : nullptr;
  }

  static bool IsAuto(const Entry& entry) {
    return entry.value->kind == Kind::kScalar &&
           absl::EqualsIgnoreCase(ExpandVariables(entry.value->text, entry.place), "auto");
  }

  static const Field* ReadChoice(const Entry& section, const std::string& path,
                                 const Selector& selector) {
    const Entry* entry = Given(section, selector.name());
    if (entry == nullptr) return FindChoice(selector, KeyOf(selector).preset());
    const std::string word = ExpandVariables(entry->value->text, entry->place);
    if (const Field* choice = FindChoice(selector, word)) return choice;
    throw entry->place.Refuse(Quoted(JoinKey(path, selector.name())), " cannot be ",
                              entry->value->Describe(), ". ", AdviseOnChoice(selector, word));
  }

  static void CheckKnown(const Entry& entry, const std::string& path, const MessageType& type,
                         const Field* choice) {
    if (path.empty() && entry.key.starts_with("x-") && !entry.place.on_command_line()) return;
    const Field* field = type.FindFieldByName(entry.key);
    if (field != nullptr && field->real_containing_oneof() == nullptr) return;
    if (choice != nullptr) {
      if (entry.key == SelectorOf(type)->name()) return;
      if (choice->message_type()->FindFieldByName(entry.key)) return;
      // So that an override can clear the keys of the type that it replaces.
      if (entry.value->kind == Kind::kNull && ChoiceWithKey(type, entry.key)) return;
    }
    throw entry.place.Refuse("unknown key ", Quoted(JoinKey(path, entry.key)), ". ",
                             AdviseOnKey(type, choice, entry.key));
  }

  void ReadKeys(const Entry& section, const std::string& path, Message& message) {
    for (const Field* field : KeyFields(*message.GetDescriptor())) {
      const proto::Key& key = KeyOf(*field);
      const std::string name = JoinKey(path, field->name());
      if (const Entry* entry = Given(section, field->name())) {
        if (!key.or_auto() || !IsAuto(*entry)) ReadField(*entry, name, *field, message);
      } else if (key.required()) {
        const Entry* null = section.value->Find(field->name());
        const Place& place = null ? null->place : section.place;
        throw place.Refuse("missing key ", Quoted(name), ", which is required (", key.help(), ")");
      } else if (!key.preset().empty()) {
        ReadField({"", section.place, Preset(key, section.place)}, name, *field, message);
      }
    }
  }

  // The key's default, as if it were written at `place`.
  static std::shared_ptr<const YamlNode> Preset(const proto::Key& key, const Place& place) {
    auto node = std::make_shared<YamlNode>(*ParseYaml(key.preset(), place.file).value);
    for (Entry& item : node->entries) item.place = place;
    return node;
  }

  void ReadField(const Entry& entry, const std::string& path, const Field& field,
                 Message& message) {
    if (field.message_type() == proto::NamedPath::descriptor()) {
      ReadNamedPaths(entry, path, field, message);
    } else if (field.is_repeated()) {
      ReadList(entry, path, field, message);
    } else if (field.message_type() != nullptr) {
      ReadSection(entry, path, *message.GetReflection()->MutableMessage(&message, &field));
    } else {
      ReadValue(entry, path, field, folders_, message);
    }
  }

  void ReadList(const Entry& list, const std::string& path, const Field& field, Message& message) {
    const proto::Key& key = KeyOf(field);
    if (list.value->kind == Kind::kScalar && key.or_one()) {
      for (int i = 0; i < (key.pair() ? 2 : 1); ++i)
        ReadValue(list, path, field, folders_, message);
      return;
    }
    const std::vector<Entry>& items = list.value->entries;
    if (list.value->kind != Kind::kList || (key.pair() && items.size() != 2)) {
      throw list.place.Refuse(Quoted(path), " must be ", key.or_one() ? "one value or " : "",
                              key.pair() ? "a list of 2" : "a list", ", not ",
                              list.value->Describe());
    }
    if (items.empty() && key.preset() != "[]") throw list.place.Refuse(Quoted(path), " is empty");
    for (size_t i = 0; i < items.size(); ++i) {
      const std::string item_path = absl::StrCat(path, ".", i);
      origins_.Record(item_path, items[i].place.ToString());
      if (field.message_type() != nullptr) {
        ReadLayer(items[i], item_path, *message.GetReflection()->AddMessage(&message, &field));
      } else {
        ReadValue(items[i], item_path, field, folders_, message);
      }
    }
  }

  void ReadLayer(const Entry& item, const std::string& path, Message& layer) {
    const YamlNode& node = *item.value;
    const bool bare = node.kind == Kind::kScalar;
    if (!bare && (node.kind != Kind::kMap || node.entries.size() != 1)) {
      throw item.place.Refuse(
          "a layer is a name, such as relu, or one name with its keys indented "
          "under it, such as {linear: {features: 10}}");
    }
    const Entry named =
        bare ? Entry{node.text, item.place, std::make_shared<const YamlNode>()} : node.entries[0];
    const Selector& kinds = *SelectorOf(*layer.GetDescriptor());
    const Field* kind = FindChoice(kinds, named.key);
    if (kind == nullptr) {
      throw named.place.Refuse("unknown layer ", Quoted(named.key), ". ",
                               AdviseOnChoice(kinds, named.key));
    }
    ReadSection(named, JoinKey(path, kind->name()),
                *layer.GetReflection()->MutableMessage(&layer, kind));
  }

  void ReadNamedPaths(const Entry& entry, const std::string& path, const Field& field,
                      Message& message) {
    const bool named = entry.value->kind == Kind::kMap && !entry.value->entries.empty();
    for (const Entry& item : named ? entry.value->entries : std::vector{entry}) {
      auto& added =
          static_cast<proto::NamedPath&>(*message.GetReflection()->AddMessage(&message, &field));
      const std::string item_path = named ? JoinKey(path, item.key) : path;
      CheckText(item.key, path, item.place);
      added.set_name(item.key);
      origins_.Record(item_path, item.place.ToString());
      ReadValue(item, item_path, *proto::NamedPath::descriptor()->FindFieldByName("path"), folders_,
                added);
    }
  }

  const Folders& folders_;
  Origins& origins_;
};

}  // namespace

void ReadKeys(const YamlNode::Entry& root, const Folders& folders, Origins& origins,
              google::protobuf::Message& message) {
  JobReader(folders, origins).ReadSection(root, "", message);
}

}  // namespace lockstep
