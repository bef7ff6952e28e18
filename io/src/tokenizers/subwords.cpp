#include "tokenizers/subwords.h"

#include <algorithm>
#include <queue>

#include "text/text.h"
#include "tokenizers/characters.h"
#include "tokenizers/steps.h"

namespace lamina::io {
namespace {

/// A word's time grows with the square of this. BERT has 100.
constexpr int64_t most_word_characters = 1000;

int32_t id_in(const TokenVocabulary& vocabulary, const std::string& token, std::string_view role) {
  const auto found = vocabulary.find(token);
  if (found == vocabulary.end()) refuse("the vocabulary lacks {}, {}.", excerpt(token), role);
  return found->second;
}

/// Takes the longest token that begins the word, and so on with the rest. A word that this fails on is unknown.
class WordPiece {
 public:
  WordPiece(const Config& model, TokenVocabulary vocabulary)
      : vocabulary_(std::move(vocabulary)),
        prefix_(entry_in(model, "continuing_subword_prefix", "##").as_text()),
        unknown_(id_in(vocabulary_, entry_in(model, "unk_token", "[UNK]").as_text(), "the token for unknown words")),
        most_characters_(entry_in(model, "max_input_chars_per_word", 100).as_integer()) {
    require(most_characters_ <= most_word_characters, "'max_input_chars_per_word' is {}, above the limit of {}.",
            most_characters_, most_word_characters);
    for (const auto& entry : vocabulary_) longest_ = std::max(longest_, entry.first.size());
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    if (std::ranges::count_if(word, [](char byte) { return !U8_IS_TRAIL(byte); }) > most_characters_)
      return ids.push_back(unknown_);
    const size_t first = ids.size();
    std::string token;
    for (size_t prefix = 0; !word.empty(); prefix = prefix_.size()) {
      token.assign(prefix_, 0, prefix).append(word.substr(0, longest_));
      auto found = vocabulary_.find(token);
      while (found == vocabulary_.end() && token.size() > prefix + 1) {
        token.pop_back();
        found = vocabulary_.find(token);
      }
      if (found == vocabulary_.end()) {
        ids.resize(first);
        return ids.push_back(unknown_);
      }
      ids.push_back(found->second);
      word.remove_prefix(token.size() - prefix);
    }
  }

 private:
  TokenVocabulary vocabulary_;
  std::string prefix_;
  int32_t unknown_;
  int64_t most_characters_;
  size_t longest_ = 0;
};

/// Starts from a token for each character, and keeps merging the pair of the lowest rank, the leftmost one first.
class BytePairs {
 public:
  explicit BytePairs(TokenizerDescription& description)
      : vocabulary_(std::move(description.vocabulary)),
        fuses_unknown_(flag_in(description.model, "fuse_unk", false)),
        takes_whole_words_(flag_in(description.model, "ignore_merges", false)) {
    for (const char* option : {"continuing_subword_prefix", "dropout", "end_of_word_suffix"}) {
      const Config value = entry_in(description.model, option, false);
      require(value == Config(false) || value == Config("") || value == Config(0), "lamina lacks BPE's option '{}'.",
              option);
    }
    if (const Config unknown = entry_in(description.model, "unk_token"); !unknown.is_null())
      unknown_ = id_in(vocabulary_, unknown.as_text(), "the token for unknown characters");
    for (int byte = 0; flag_in(description.model, "byte_fallback", false) && byte < 256; ++byte) {
      constexpr std::string_view digits = "0123456789ABCDEF";
      const auto found = vocabulary_.find(std::string("<0x") + digits[byte / 16] + digits[byte % 16] + '>');
      if (found != vocabulary_.end()) byte_ids_[static_cast<char>(byte)] = found->second;
    }
    int32_t rank = 0;
    for (const auto& [left, right] : description.merges) {
      const auto id_of = [&](const std::string& token) { return id_in(vocabulary_, token, "which a merge needs"); };
      const int32_t left_id = id_of(left), right_id = id_of(right);
      merges_[key_of(left_id, right_id)] = {rank++, id_of(left + right)};
    }
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    if (const auto whole = takes_whole_words_ ? vocabulary_.find(word) : vocabulary_.end(); whole != vocabulary_.end())
      return ids.push_back(whole->second);
    std::vector<Symbol> symbols = symbols_of(word);
    const auto count = static_cast<int32_t>(symbols.size());
    const auto merge_at = [&](int32_t place) -> const Merge* {
      if (place < 0 || symbols[place].next == count) return nullptr;
      const auto found = merges_.find(key_of(symbols[place].id, symbols[symbols[place].next].id));
      return found != merges_.end() ? &found->second : nullptr;
    };
    // Ranks and places. The heap keeps a long word from taking quadratic time.
    using Candidate = std::pair<int32_t, int32_t>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto offer = [&](int32_t place) {
      if (const Merge* merge = merge_at(place)) candidates.emplace(merge->rank, place);
    };
    for (int32_t place = 0; place < count; ++place) offer(place);
    while (!candidates.empty()) {
      const auto [rank, place] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(place);
      // A merge beside it has changed the pair since.
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol &left = symbols[place], &right = symbols[left.next];
      left.id = merge->id;
      left.next = std::exchange(right.next, count);
      if (left.next < count) symbols[left.next].previous = place;
      offer(left.previous);
      offer(place);
    }
    for (int32_t place = 0; place < count; place = symbols[place].next) ids.push_back(symbols[place].id);
  }

 private:
  struct Merge {
    int32_t rank, id;
  };
  /// A token in a doubly linked list.
  struct Symbol {
    int32_t id, previous, next;
  };

  static uint64_t key_of(int32_t left, int32_t right) { return static_cast<uint64_t>(left) << 32 | right; }

  std::vector<Symbol> symbols_of(std::string_view word) const {
    std::vector<Symbol> symbols;
    const auto add = [&](int32_t id) {
      const auto place = static_cast<int32_t>(symbols.size());
      symbols.push_back({id, place - 1, place + 1});
    };
    for (bool was_unknown = false; !word.empty();) {
      const std::string_view character = word.substr(0, first_character(word).size);
      word.remove_prefix(character.size());
      const bool follows_unknown = std::exchange(was_unknown, false);
      if (const auto found = vocabulary_.find(character); found != vocabulary_.end()) {
        add(found->second);
      } else if (std::ranges::all_of(character, [&](char byte) { return byte_ids_.contains(byte); })) {
        for (const char byte : character) add(byte_ids_.at(byte));
      } else {
        if (unknown_ && !(follows_unknown && fuses_unknown_)) add(*unknown_);
        was_unknown = true;
      }
    }
    return symbols;
  }

  TokenVocabulary vocabulary_;
  std::unordered_map<uint64_t, Merge> merges_;
  /// With `byte_fallback`, these spell a character that the vocabulary lacks.
  std::unordered_map<char, int32_t> byte_ids_;
  /// Without it, a character that the vocabulary lacks is dropped.
  std::optional<int32_t> unknown_;
  bool fuses_unknown_, takes_whole_words_;
};

}  // namespace

SubwordModel subword_model_from(TokenizerDescription& description) {
  require(!description.vocabulary.empty(), "the vocabulary is empty.");
  if (description.model.at("type").as_text() == "BPE") return BytePairs(description);
  return WordPiece(description.model, std::move(description.vocabulary));
}

}  // namespace lamina::io
