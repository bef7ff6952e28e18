#include "tokenizers/description.h"

#include <unicode/ustring.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "configs/json.h"
#include "text/ascii.h"
#include "text/text.h"
#include "tokenizers/characters.h"
#include "tokenizers/steps.h"

namespace lamina::io {
namespace {

constexpr int32_t most_token_ids = 1 << 24;
constexpr size_t most_vocabulary_entries = 2'000'000;

/// The classes of Transformers that set steps and special tokens of their own.
enum class TokenizerClass : uint8_t { other, bert, roberta, gpt2 };

TokenizerClass class_named(const std::string& name) {
  std::string family = lower_case(name);
  family = family.substr(0, family.find("tokenizer"));
  if (is_one_of(family, {"bert", "distilbert", "electra"})) return TokenizerClass::bert;
  if (is_one_of(family, {"roberta", "bart"})) return TokenizerClass::roberta;
  return family == "gpt2" ? TokenizerClass::gpt2 : TokenizerClass::other;
}

std::vector<Config::Entry> default_tokens(TokenizerClass kind) {
  switch (kind) {
    case TokenizerClass::bert:
      return {{"unk_token", "[UNK]"},
              {"sep_token", "[SEP]"},
              {"pad_token", "[PAD]"},
              {"cls_token", "[CLS]"},
              {"mask_token", "[MASK]"}};
    case TokenizerClass::roberta:
      return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "<unk>"},  {"sep_token", "</s>"},
              {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
    case TokenizerClass::gpt2:
      return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
    default: return {};
  }
}

/// From a token's text, or from a map with its `content`.
AddedToken added_token_from(const Config& token, bool is_special) {
  if (token.is_text()) return {.content = token.as_text(), .is_special = is_special, .is_normalized = !is_special};
  is_special |= flag_in(token, "special", false);
  return {.content = token.at("content").as_text(),
          .is_special = is_special,
          .is_normalized = flag_in(token, "normalized", !is_special),
          .is_single_word = flag_in(token, "single_word", false),
          .strips_left = flag_in(token, "lstrip", false),
          .strips_right = flag_in(token, "rstrip", false)};
}

class DescriptionReader {
 public:
  DescriptionReader(const TokenizerSource& source, const std::string& origin) : source_(source), origin_(origin) {}

  TokenizerDescription read() && {
    settings_ = json_in("tokenizer_config.json");
    // Transformers reads the older files only where this list is missing.
    const bool lists_added_tokens = settings_.find("added_tokens_decoder") != nullptr;
    const Config special = lists_added_tokens ? Config() : json_in("special_tokens_map.json");
    for (const std::string& key : special.keys()) settings_.set(key, special.at(key));

    const std::string class_name = entry_in(settings_, "tokenizer_class", source_.model_type).as_text();
    class_ = class_named(class_name);
    has("tokenizer.json") ? read_tokenizer_json() : read_vocabulary_files(class_name);
    lists_added_tokens ? read_added_tokens_decoder() : read_added_tokens_json();
    add_default_tokens();
    add_tokens();
    if (!has("tokenizer.json") || has("tokenizer_config.json")) apply_settings();
    if (result_.post_processor.is_null() && class_ != TokenizerClass::other) add_template();
    if (result_.decoder.is_null() && class_ != TokenizerClass::other)
      result_.decoder = Config::map({{"type", class_ == TokenizerClass::bert ? "WordPiece" : "ByteLevel"}});
    read_lengths();
    return std::move(result_);
  }

 private:
  bool has(const std::string& name) const { return source_.files.contains(name); }
  Location place_of(const std::string& name, int line = 0) const { return {origin_ + "/" + name, line}; }

  std::string_view text_in(const std::string& name) const {
    std::string_view text = source_.files.at(name);
    if (text.size() > largest_tokenizer_file)
      refuse_at(place_of(name), "it is larger than the limit of {} MiB.", largest_tokenizer_file >> 20);
    UErrorCode status = U_ZERO_ERROR;
    u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<int32_t>(text.size()), &status);
    if (status == U_INVALID_CHAR_FOUND) refuse_at(place_of(name), "this is not text in UTF-8.");
    if (constexpr std::string_view mark = "\uFEFF"; text.starts_with(mark)) text.remove_prefix(mark.size());
    return text;
  }

  /// Null for a file that is absent.
  Config json_in(const std::string& name, const JsonTaker& taker = {}) const {
    if (!has(name)) return {};
    return located(place_of(name),
                   [&] { return parse_json(text_in(name), place_of(name).file, most_json_values, taker); });
  }

  void for_each_line(const std::string& name, const std::function<void(std::string_view, int)>& visit) const {
    std::string_view text = text_in(name);
    for (int number = 1; !text.empty(); ++number) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      try {
        require(static_cast<size_t>(number) <= most_vocabulary_entries, "it has more lines than the limit of {}.",
                most_vocabulary_entries);
        visit(line, number);
      } catch (Error& error) {
        error.locate(place_of(name, number));
        throw;
      }
    }
  }

  void add_to_vocabulary(std::string_view token, int32_t id) {
    require(result_.vocabulary.size() < most_vocabulary_entries, "it has more tokens than the limit of {}.",
            most_vocabulary_entries);
    result_.vocabulary.insert_or_assign(std::string(token), id);
    result_.id_count = std::max(result_.id_count, id + 1);
  }

  void add_merge(std::string_view pair) {
    const size_t space = pair.find(' ');
    require(space != pair.npos && space == pair.rfind(' '), "a merge is two tokens and a space between them, got {}.",
            excerpt(pair));
    result_.merges.emplace_back(pair.substr(0, space), pair.substr(space + 1));
  }

  /// The vocabulary and the merges are too long for a Config.
  bool take_model_entry(const std::vector<std::string>& keys, const Config& value) {
    if (keys.size() != 3 || keys[0] != "model") return false;
    if (keys[1] == "vocab") {
      // Unigram has a list of tokens with scores.
      has_scores_ |= value.is_list();
      if (!value.is_list()) add_to_vocabulary(keys[2], token_id_from(value));
    } else if (keys[1] == "merges" && value.is_list()) {
      require(value.items().size() == 2, "a merge is two tokens, got {}.", value.items().size());
      result_.merges.emplace_back(value.items()[0].as_text(), value.items()[1].as_text());
    } else if (keys[1] == "merges") {
      add_merge(value.as_text());
    }
    return keys[1] == "vocab" || keys[1] == "merges";
  }

  void read_tokenizer_json() {
    result_.where = place_of("tokenizer.json");
    Config file = json_in("tokenizer.json", std::bind_front(&DescriptionReader::take_model_entry, this));
    Config& model = result_.model = file.at("model");
    if (model.find("type") == nullptr) {
      // Files from before 2021 leave the kind to be told from the keys.
      const bool is_word_piece = model.find("max_input_chars_per_word") != nullptr,
                 is_bpe = model.find("merges") != nullptr;
      model.set("type", has_scores_ ? "Unigram" : (is_bpe ? "BPE" : (is_word_piece ? "WordPiece" : "WordLevel")));
    }
    const std::string& type = model.at("type").as_text();
    if (type != "WordPiece" && type != "BPE")
      refuse_at(result_.where, "lamina lacks tokenizers of the kind {}. It has WordPiece and BPE.", excerpt(type));
    if ((class_ == TokenizerClass::bert) != (type == "WordPiece")) class_ = TokenizerClass::other;
    result_.normalizer = file.take("normalizer");
    result_.pre_tokenizer = file.take("pre_tokenizer");
    result_.post_processor = file.take("post_processor");
    result_.decoder = file.take("decoder");
    const Config listed = entry_in(file, "added_tokens", Config::list());
    for (const Config& token : listed.items()) added_[token_id_from(token.at("id"))] = added_token_from(token, false);
    const Config padding = file.take("padding"), truncation = file.take("truncation");
    if (settings_.find("pad_token") == nullptr && padding.find("pad_token") != nullptr)
      settings_.set("pad_token", padding.at("pad_token"));
    result_.truncates_left = entry_in(truncation, "direction") == Config("Left");
  }

  void read_vocabulary_files(const std::string& class_name) {
    const bool is_bpe = class_ == TokenizerClass::roberta || class_ == TokenizerClass::gpt2;
    require(
        is_bpe || class_ == TokenizerClass::bert,
        "it has no tokenizer.json, and without one lamina lacks the tokenizer {}. It has those of BERT, RoBERTa and "
        "GPT-2.",
        excerpt(class_name));
    require(is_bpe ? has("vocab.json") && has("merges.txt") : has("vocab.txt"),
            "its tokenizer needs tokenizer.json, or {}.", is_bpe ? "vocab.json and merges.txt" : "vocab.txt");
    result_.where = place_of(is_bpe ? "merges.txt" : "vocab.txt");
    result_.model = Config::map({{"type", is_bpe ? "BPE" : "WordPiece"}});
    result_.pre_tokenizer = Config::map({{"type", is_bpe ? "ByteLevel" : "BertPreTokenizer"}});
    if (!is_bpe) {
      result_.normalizer = Config::map({{"type", "BertNormalizer"}});
      return for_each_line("vocab.txt", [&](std::string_view line, int number) {
        add_to_vocabulary(line.substr(0, line.size() - trailing(character_sets().space, line)), number - 1);
      });
    }
    json_in("vocab.json", [&](const std::vector<std::string>& keys, const Config& id) {
      if (keys.size() == 1) add_to_vocabulary(keys[0], token_id_from(id));
      return keys.size() == 1;
    });
    for_each_line("merges.txt", [&](std::string_view line, int /*number*/) {
      if (!line.empty() && !line.starts_with("#version")) add_merge(line);
    });
  }

  /// The tokens that the settings name, such as `mask_token`, in the order in which new ones get their ids.
  std::vector<AddedToken> special_tokens() const {
    std::vector<AddedToken> tokens;
    const auto add = [&](const Config& token) {
      if (token.is_text() || token.is_map()) tokens.push_back(added_token_from(token, true));
    };
    for (const std::string role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"})
      add(entry_in(settings_, role + "_token"));
    for (const std::string& key : settings_.keys()) {
      const Config& value = settings_.at(key);
      if (key.ends_with("_token")) add(value);
      if (key != "additional_special_tokens" && key != "extra_special_tokens") continue;
      if (value.is_list()) std::ranges::for_each(value.items(), add);
      for (size_t i = 0; value.is_map() && i < value.keys().size(); ++i) add(value.at(value.keys()[i]));
    }
    return tokens;
  }

  void read_added_tokens_decoder() {
    const Config& listed = settings_.at("added_tokens_decoder");
    for (const std::string& key : listed.keys()) {
      int64_t id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      added_[token_id_from(Config(id).set_where(listed.where()))] = added_token_from(listed.at(key), false);
    }
  }

  void read_added_tokens_json() {
    TokenVocabulary special;
    for (const AddedToken& token : special_tokens()) special[token.content];
    json_in("added_tokens.json", [&](const std::vector<std::string>& keys, const Config& id) {
      if (keys.size() == 1) added_.emplace(token_id_from(id), added_token_from(keys[0], special.contains(keys[0])));
      return keys.size() == 1;
    });
  }

  /// Those of the class's special tokens that the files have an id for, since the model has no vector for any other.
  void add_default_tokens() {
    for (const Config::Entry& entry : default_tokens(class_)) {
      const std::string& token = entry.second.as_text();
      const bool has_id = result_.vocabulary.contains(token) ||
                          std::ranges::any_of(added_, [&](const auto& added) { return added.second.content == token; });
      if (has_id && settings_.find(entry.first) == nullptr) settings_.set(entry.first, token);
    }
  }

  void add_tokens() {
    const auto add = [&](AddedToken token, int32_t id) {
      if (token.content.empty() || added_ids_.contains(token.content)) return;
      const auto known = result_.vocabulary.find(token.content);
      token.id = added_ids_[token.content] = known != result_.vocabulary.end() ? known->second : id;
      result_.id_count = std::max(result_.id_count, token.id + 1);
      result_.added_tokens.push_back(std::move(token));
    };
    result_.splits_special_tokens = flag_in(settings_, "split_special_tokens", false);
    for (auto& [id, token] : added_) add(std::move(token), id);
    for (AddedToken& token : special_tokens()) add(std::move(token), result_.id_count);
  }

  std::optional<int32_t> special_id(const std::string& key) const {
    const Config token = entry_in(settings_, key);
    if (token.is_null()) return {};
    const auto found = added_ids_.find(added_token_from(token, true).content);
    return found != added_ids_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Transformers lets tokenizer_config.json, with its class's defaults, overrule these options of tokenizer.json.
  void apply_settings() {
    if (class_ == TokenizerClass::bert && entry_in(result_.normalizer, "type") == Config("BertNormalizer")) {
      result_.normalizer.set("lowercase", flag_in(settings_, "do_lower_case", true));
      result_.normalizer.set("handle_chinese_chars", flag_in(settings_, "tokenize_chinese_chars", true));
      result_.normalizer.set("strip_accents", entry_in(settings_, "strip_accents"));
    }
    if (const Config unknown = entry_in(settings_, "unk_token"); class_ == TokenizerClass::bert && !unknown.is_null())
      result_.model.set("unk_token", added_token_from(unknown, true).content);
    if (class_ != TokenizerClass::other && entry_in(result_.pre_tokenizer, "type") == Config("ByteLevel"))
      result_.pre_tokenizer.set("add_prefix_space", flag_in(settings_, "add_prefix_space", false));
  }

  void add_template() {
    if (class_ == TokenizerClass::gpt2) {
      for (const char* key : {"add_bos_token", "add_eos_token"}) {
        require(has("tokenizer.json") || !flag_in(settings_, key, false), "'{}' needs a tokenizer.json.", key);
      }
      return;
    }
    result_.post_processor =
        Config::map({{"type", class_ == TokenizerClass::bert ? "BertProcessing" : "RobertaProcessing"}});
    for (const std::string role : {"cls", "sep"}) {
      const std::optional<int32_t> id = special_id(role + "_token");
      if (!id) refuse("its tokenizer has no '{}_token', or the vocabulary lacks it.", role);
      result_.post_processor.set(role, Config::list({role, *id}));
    }
  }

  void read_lengths() {
    // GPT-2 has no token for padding, and its users take the one that ends a text.
    result_.pad_id = special_id("pad_token").value_or(special_id("eos_token").value_or(0));
    result_.begin_id = special_id("bos_token");
    result_.end_id = special_id("eos_token");
    const Config limit = entry_in(settings_, "model_max_length", entry_in(settings_, "max_len"));
    // 1e30 stands for no limit.
    if (!limit.is_null() && limit.as_real() >= 1 && limit.as_real() < INT32_MAX)
      result_.max_length = static_cast<int>(limit.as_real());
    if (const Config side = entry_in(settings_, "truncation_side"); !side.is_null())
      result_.truncates_left = side.as_text() == "left";
  }

  const TokenizerSource& source_;
  const std::string& origin_;
  /// tokenizer_config.json, with the special tokens of the other files and of the class.
  Config settings_;
  TokenizerClass class_ = TokenizerClass::other;
  /// By the ids that the files give them.
  std::map<int32_t, AddedToken> added_;
  TokenVocabulary added_ids_;
  bool has_scores_ = false;
  TokenizerDescription result_;
};

}  // namespace

int32_t token_id_from(const Config& value) {
  const int64_t id = value.as_integer();
  if (id < 0 || id >= most_token_ids)
    refuse_at(value.where(), "a token's id is from 0 to {}, got {}.", most_token_ids - 1, id);
  return static_cast<int32_t>(id);
}

TokenizerDescription describe_tokenizer(const TokenizerSource& source, const std::string& origin) {
  return located({origin}, [&] { return DescriptionReader(source, origin).read(); });
}

}  // namespace lamina::io
