// yaml-cpp's own tree forgets repeated keys and has no merge keys, so the Config is built from the parser's events.

#include <lamina/graph/internal/base.h>
#include <lamina/io/yaml.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include "configs/limits.h"
#include "configs/yaml_file.h"
#include "configs/yaml_text.h"
#include "containers/input.h"
#include "text/ascii.h"
#include "text/text.h"

namespace lamina {
namespace io {
namespace {

constexpr size_t largest_file = size_t{16} << 20;
/// Keys count too.
constexpr size_t most_yaml_values = 1'000'000;
/// The limit for all the copies that anchors and aliases make: a few lines can stand for billions of values.
constexpr size_t most_copied_bytes = size_t{128} << 20;

std::optional<int64_t> whole_number(std::string_view digits, int base) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || end != digits.data() + digits.size()) return {};
  return value;
}

/// An unquoted value, by the core schema of YAML 1.2.
Config plain_scalar(const std::string& text) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return {};
  if (is_one_of(text, {"true", "True", "TRUE"})) return true;
  if (is_one_of(text, {"false", "False", "FALSE"})) return false;
  if (is_one_of(text, {".nan", ".NaN", ".NAN"})) return std::numeric_limits<double>::quiet_NaN();
  if ((text.starts_with("0x") || text.starts_with("0o")) && text[2] != '-') {
    const auto value = whole_number(std::string_view(text).substr(2), text[1] == 'x' ? 16 : 8);
    return value ? Config(*value) : Config(text);
  }

  const bool negative = text.front() == '-';
  const std::string_view size = std::string_view(text).substr(negative || text.front() == '+' ? 1 : 0);
  if (is_one_of(size, {".inf", ".Inf", ".INF"})) return (negative ? -1 : 1) * std::numeric_limits<double>::infinity();
  // from_chars would take "inf" and "nan" too.
  if (size.find_first_of("0123456789.") != 0) return text;
  if (const auto value = whole_number(negative ? std::string_view(text) : size, 10)) return *value;
  double value = 0;
  const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), value);
  if (end != size.data() + size.size()) return text;
  require(error == std::errc(), "the number {} is out of range.", text);
  return negative ? -value : value;
}

/// The parser's tag is "?" for an unquoted value and "!" for a quoted one.
Config scalar(const std::string& tag, const std::string& text) {
  if (is_one_of(tag, {"!", "tag:yaml.org,2002:str"})) return text;
  if (tag == "tag:yaml.org,2002:float") return plain_scalar(text).as_real();
  if (tag == "tag:yaml.org,2002:int") return plain_scalar(text).as_integer();
  if (tag == "tag:yaml.org,2002:bool") return plain_scalar(text).as_bool();
  require(tag == "?", "the YAML tag '{}' is not supported.", tag);
  return plain_scalar(text).set_spelling(text);
}

/// `number` counts from 0.
std::string_view line_of(std::string_view text, int number) {
  for (; number > 0; --number) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return text.substr(0, text.find('\n'));
}

[[noreturn]] void refuse_values(const Location& where) {
  refuse_at(where, "the YAML has more lines or values than the limit of {}.", most_yaml_values);
}

class YamlBuilder : public YAML::EventHandler {
 public:
  YamlBuilder(std::string_view text, std::string origin) : text_(text), origin_(std::move(origin)) {
    result_.set_where({origin_});
  }

  Config take_result() { return std::move(result_); }
  /// The top-level keys whose whole value an alias repeats.
  const std::set<std::string>& repeated_keys() const { return repeated_keys_; }
  /// The line on which the innermost unfinished list or map began.
  int open_line() const { return open_.empty() ? 0 : open_.back().value.config.where().line; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ == 1) return;
    refuse_at(place(mark), line_of(text_, mark.line).starts_with("---")
                               ? "a second YAML document starts here, but a config is one document."
                               : "this does not fit what comes before it. Check the indentation and the brackets.");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // The parser does not say how it was written, and `na: [NULL]` names a cell.
    const std::string_view typed = text_.substr(std::min(static_cast<size_t>(mark.pos), text_.size()), 4);
    OnScalar(mark, "?", anchor, std::string(!expects_key() && is_one_of(typed, {"NULL", "Null"}) ? typed : "null"));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    // A key is text, however it looks.
    Value value = {expects_key() ? Config(text) : located(place(mark), [&] { return scalar(tag, text); })};
    value.config.set_where(place(mark));
    value.bytes += text.size();
    add(std::move(value), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse_at(place(mark), "an alias cannot stand inside the value that it names.");
    if (const auto key = anchored_keys_.find(anchor); key != anchored_keys_.end()) repeated_keys_.insert(key->second);
    Value value = copy_of(found->second, place(mark));
    value.config.set_where(place(mark));
    require_depth(value.depth, mark);
    add(std::move(value), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Config::list(), mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Config::map(), mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Value {
    Config config;
    size_t bytes = sizeof(Config);
    size_t depth = 0;
  };
  struct Collection {
    Value value;
    YAML::anchor_t anchor = YAML::NullAnchor;
    /// Waits for its value.
    std::optional<Config> key = {};
  };

  Location place(const YAML::Mark& mark) const { return {origin_, mark.line + 1}; }
  bool expects_key() const { return !open_.empty() && open_.back().value.config.is_map() && !open_.back().key; }

  void require_depth(size_t more, const YAML::Mark& mark) const {
    if (open_.size() + more <= deepest_nesting) return;
    refuse_at(place(mark), "lists and maps are nested more than {} deep.", deepest_nesting);
  }

  Value copy_of(const Value& value, const Location& where) {
    copied_bytes_ += value.bytes;
    if (copied_bytes_ <= most_copied_bytes) return value;
    refuse_at(where, "the aliases expand to more than {} MiB.", most_copied_bytes >> 20);
  }

  void open(Config empty, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    if (!is_one_of(tag, {"", "?", "!", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"})) {
      refuse_at(place(mark), "the YAML tag '{}' is not supported.", tag);
    }
    require_depth(1, mark);
    open_.push_back({{.config = std::move(empty.set_where(place(mark))), .depth = 1}, anchor});
  }

  void close() {
    Collection collection = std::move(open_.back());
    open_.pop_back();
    if (collection.value.config.is_map()) apply_merge_key(collection.value.config);
    add(std::move(collection.value), collection.anchor);
  }

  /// Merged keys come first. A map's own values win, then those of the earlier source.
  static void apply_merge_key(Config& map) {
    if (map.find("<<") == nullptr) return;
    const Config sources = map.take("<<");
    // The first release put merged keys last.
    Config merged = detail::FirstDefaults::apply() ? map : Config::map().set_where(map.where());
    for (const Config& source : sources.one_or_more()) {
      if (!source.is_map()) refuse_at(source.where(), "'<<' merges a map or a list of maps, as in `<<: *defaults`.");
      for (const std::string& key : source.keys()) {
        if (merged.find(key) == nullptr) merged.set(key, source.at(key));
        require_few_keys(merged, source.where());
      }
    }
    for (const std::string& key : detail::FirstDefaults::apply() ? std::vector<std::string>() : map.keys()) {
      // An input that is given anew keeps its place. A switch goes last, since the last matching pattern counts.
      if (map.at(key).kind() == Config::Kind::boolean) merged.take(key);
      merged.set(key, map.at(key));
    }
    require_few_keys(merged, map.where());
    map = std::move(merged);
  }

  void add(Value value, YAML::anchor_t anchor) {
    if (++values_ > most_yaml_values) refuse_values(value.config.where());
    if (anchor != YAML::NullAnchor) anchors_[anchor] = copy_of(value, value.config.where());
    if (open_.empty()) {
      result_ = std::move(value.config);
      return;
    }
    Collection& parent = open_.back();
    parent.value.bytes += value.bytes;
    parent.value.depth = std::max(parent.value.depth, value.depth + 1);
    if (parent.value.config.is_list()) {
      parent.value.config.push_back(std::move(value.config));
    } else if (parent.key) {
      parent.value.config.set(parent.key->as_text(), std::move(value.config)).set_where(parent.key->where());
      require_few_keys(parent.value.config, parent.value.config.where());
      if (open_.size() == 1 && anchor != YAML::NullAnchor) anchored_keys_[anchor] = parent.key->as_text();
      parent.key.reset();
    } else {
      check_key(parent.value.config, value.config);
      parent.key = std::move(value.config);
    }
  }

  static void check_key(const Config& map, const Config& key) {
    if (!key.is_text()) refuse_at(key.where(), "a key must be a name. Is there a pair of braces too many?");
    if (const Config* first = map.find(key.as_text())) {
      refuse_at(key.where(), "the key '{}' is repeated: it is on line {} and on line {}.", key.as_text(),
                first->where().line, key.where().line);
    }
  }

  std::string_view text_;
  std::string origin_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  std::map<YAML::anchor_t, std::string> anchored_keys_;
  std::set<std::string> repeated_keys_;
  size_t copied_bytes_ = 0, values_ = 0;
  int documents_ = 0;
  Config result_;
};

[[noreturn]] void refuse_syntax(const YAML::Exception& error, std::string_view text, const std::string& origin,
                                int open_line) {
  const Location where = {origin, error.mark.line + 1};
  const std::string_view line = line_of(text, error.mark.line);
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
    refuse_at(where, "this line is indented with a tab, and others with spaces. Use only spaces.");
  }
  if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW || error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW) {
    refuse_at({origin, open_line}, "this '{}' is not closed, or a comma is missing in it.",
              error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW ? "[" : "{");
  }
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    // The parser knows only where the text ends. The open quote is the last of its kind.
    const char quote = std::count(text.begin(), text.end(), '"') % 2 == 1 ? '"' : '\'';
    const std::string_view before = text.substr(0, text.rfind(quote));
    const auto line_breaks = static_cast<int>(std::count(before.begin(), before.end(), '\n'));
    refuse_at({origin, line_breaks + 1}, "the closing quote is missing.");
  }
  if (error.msg == YAML::ErrorMsg::END_OF_MAP || error.msg == YAML::ErrorMsg::END_OF_SEQ) {
    refuse_at(where, "expected `key: value` or `- item`, indented like the lines that it belongs with.");
  }
  if (error.msg == YAML::ErrorMsg::MAP_VALUE) {
    refuse_at(where, "a key cannot start here. Check the indentation, and put text that holds ': ' in quotes.");
  }
  refuse_at(where, "this is not valid YAML: {}.", error.msg);
}

struct Document {
  Config config;
  std::set<std::string> repeated_keys;
};

Document parse_lines(const std::string& lines, const std::string& origin) {
  // yaml-cpp overlooks a missing closing quote if the text ends with a line break, so that break gets a comment.
  std::istringstream stream(lines.ends_with('\n') ? lines + "#" : lines);
  YamlBuilder builder(lines, origin);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    refuse_syntax(error, lines, origin, builder.open_line());
  }
  return {builder.take_result(), builder.repeated_keys()};
}

Document parse_document(const std::string& text, const std::string& origin) {
  const std::string lines = checked_lines(text, origin);
  // Each of these stands for a value, and is counted far sooner: yaml-cpp scans all that is in brackets before it tells
  // of the first value.
  const auto marks = std::ranges::count_if(lines, [](char c) { return c == '\n' || c == ',' || c == '[' || c == '{'; });
  if (static_cast<size_t>(marks) > most_yaml_values) refuse_values({origin});
  try {
    return parse_lines(lines, origin);
  } catch (const InputError&) {
    std::exception_ptr likeliest;
    for (const std::string& reading : readings_without_tabs(lines)) {
      try {
        return parse_lines(reading, origin);
      } catch (const InputError&) {
        if (!likeliest) likeliest = std::current_exception();
      }
    }
    std::rethrow_exception(likeliest ? likeliest : std::current_exception());
  }
}

Document read_document(const std::filesystem::path& path) {
  return located({path.string()}, [&] {
    const std::string text = read_text(path, largest_file);
    require(!text.empty(), "the file is empty.");
    return parse_document(decoded_text(text), path.string());
  });
}

}  // namespace

Config read_yaml_sections(const std::filesystem::path& path, const std::vector<std::string>& sections) {
  Document document = read_document(path);
  for (const std::string& key : document.repeated_keys) {
    if (std::ranges::count(sections, key) == 0) document.config.take(key);
  }
  return std::move(document.config);
}

}  // namespace io

Config parse_yaml(const std::string& text, const std::string& origin) {
  if (text.size() > io::largest_file)
    refuse_at({origin}, "the text is larger than the limit of {} MiB.", io::largest_file >> 20);
  return io::parse_document(text, origin).config;
}

Config read_yaml(const std::string& path) { return io::read_document(path).config; }

}  // namespace lamina
