#include "data/text_file.h"

#include <lamina/io/internal/text.h>

#include <algorithm>

namespace lamina::detail {
namespace {

constexpr size_t largest_text_file = size_t{256} << 20;
/// Shorter lines come again by chance, so a line is known by at least this many bytes that end with it.
constexpr size_t least_telling_bytes = 64;
/// A longer line counts as several, so that a text without line breaks can be split too.
constexpr size_t longest_whole_line = 256;

/// Whether a long line is cut before this byte. The bytes before it decide, so that copies are cut alike.
bool is_cut_at(std::string_view text, size_t place, size_t since_cut) {
  constexpr size_t deciding_bytes = 8, words_in_piece = 16, longest_piece = 1024;
  if (since_cut >= longest_piece) return (static_cast<uint8_t>(text[place]) & 0xC0U) != 0x80;
  return text[place] == ' ' && since_cut >= deciding_bytes &&
         io::checksum(text.substr(place - deciding_bytes, deciding_bytes)) % words_in_piece == 0;
}

/// Whether a long text is mostly of the letters and signs of Latin-1, as no language is. Other scripts in their own
/// encodings look so when they are read as Windows-1252, and a model would learn to write that.
bool is_garbled(std::string_view text) {
  constexpr int64_t least_telling_letters = 64;
  const int64_t letters = std::ranges::count_if(text, [](char byte) { return byte == '\xC2' || byte == '\xC3'; });
  // Each takes two bytes.
  return letters >= least_telling_letters && 4 * letters > std::ssize(text);
}

class TextFileSamples final : public Samples {
 public:
  TextFileSamples(const std::string& path, Encoding given)
      : path_(path), text_(verbatim_text(io::read_decoded(path, largest_text_file))) {
    require(!io::trimmed(text_).empty(), "the file holds no text.");
    require(!is_garbled(text_), "the text reads as {}, so it seems to be in another encoding. Save it as UTF-8.",
            io::excerpt(io::trimmed(text_)));
    encoding = std::move(given);
    encoding.texts = "text";
    for (size_t start = 0; start < text_.size(); start = starts_.back()) {
      const size_t end = std::min(text_.find('\n', start), text_.size() - 1) + 1;
      for (size_t place = start; end - start > longest_whole_line && place < end; ++place) {
        if (is_cut_at(text_, place, place - starts_.back())) starts_.push_back(place);
      }
      starts_.push_back(end);
    }
  }

  Ints items() const override { return numbers_below(std::ssize(starts_) - 1); }
  std::vector<Ints> items_by_class() const override { return {items()}; }

  std::vector<uint32_t> fingerprints(const Ints& items) const override {
    std::vector<uint32_t> sums;
    for (const int64_t item : items) {
      // The file's last line has lost its line break.
      const size_t end = starts_[item + 1] - (text_[starts_[item + 1] - 1] == '\n' ? 1 : 0);
      const size_t start = std::min(starts_[item], end - std::min(end, least_telling_bytes));
      sums.push_back(fingerprint_of_text(std::string_view(text_).substr(start, end - start)));
    }
    return sums;
  }

  Location where(int64_t item) const override {
    return {path_, 1 + static_cast<int>(std::ranges::count(std::string_view(text_).substr(0, starts_[item]), '\n'))};
  }

  Examples examples(const Ints& items, const std::vector<std::string>& /*keep*/) const override {
    Examples result = {1};
    std::string& joined = result.texts.emplace_back(1)[0];
    for (const int64_t item : items) joined.append(text_, starts_[item], starts_[item + 1] - starts_[item]);
    return result;
  }

  /// The share of the text that comes before the item's middle.
  double place_of(int64_t item) const {
    return static_cast<double>(starts_[item] + starts_[item + 1]) / static_cast<double>(2 * text_.size());
  }

 private:
  std::string path_, text_;
  /// It ends with the text's size.
  std::vector<size_t> starts_ = {0};
};

}  // namespace

std::unique_ptr<Samples> open_text_file(const std::string& path, Encoding encoding) {
  return std::make_unique<TextFileSamples>(path, std::move(encoding));
}

std::vector<Part> split_text_file(const Samples& samples, const Fingerprints& fingerprints, const SplitRule& rule,
                                  std::vector<std::string>& notes) {
  std::vector<Part> parts(fingerprints.size(), Part::train);
  if (!rule.splits()) return parts;
  const auto& file = dynamic_cast<const TextFileSamples&>(samples);
  Fingerprints known = rule.trained;
  for (int64_t line = 0; line < std::ssize(parts); ++line) {
    const double place = file.place_of(line);
    if (rule.fold ? static_cast<int>(place * rule.fold->count) == rule.fold->index : place >= 1 - rule.fraction) {
      parts[line] = Part::validation;
    } else {
      known.push_back(fingerprints[line]);
    }
  }
  const Ints held_out = rows_in(parts, Part::validation);
  require(
      !held_out.empty() && held_out.size() < parts.size(), "its text is too short for {}.",
      rule.fold ? format_text("{} folds", rule.fold->count) : format_text("a 'validation_split' of {}", rule.fraction));

  std::ranges::sort(known);
  for (const int64_t line : held_out) {
    if (std::ranges::binary_search(known, fingerprints[line])) parts[line] = Part::unused;
  }
  const Ints repeated = rows_in(parts, Part::unused);
  // A copy differs from its original in its first and last lines, so a few lines that are left are no new text.
  require(10 * repeated.size() < 9 * held_out.size(),
          "the model trains, or has trained, on nearly all the text that would validate, so its score would flatter "
          "it. Add "
          "new text at the end, give `data.validation`, or train without {}.",
          rule.fold ? "--folds" : "'validation_split'");
  if (!repeated.empty()) {
    notes.push_back(
        format_text("validation leaves out {} of its {} lines, which repeat training text; line {} is the first.",
                    repeated.size(), held_out.size(), samples.where(repeated[0]).line));
  }
  return parts;
}

}  // namespace lamina::detail
