// Folders of pictures or texts, with a subfolder for each class.

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <charconv>
#include <mutex>

#include "core/encoding/categories.h"
#include "data/parallel.h"
#include "data/picture_rows.h"
#include "data/samples.h"

namespace lamina::detail {
namespace {

io::Listing listing_of(const std::string& path, const Encoding& encoding) {
  return io::list_folder(path, encoding.has_pictures ? io::FileKind::picture : io::FileKind::text);
}

/// Each subfolder at the place that its name gives. Nothing unless they are different numbers below `classes`.
std::optional<Names> placed_by_number(const std::vector<std::string>& subfolders, size_t classes) {
  Names names;
  names.resize(classes);
  for (const std::string& name : subfolders) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
    if (error != std::errc() || *end != '\0' || number >= classes || !names[number].empty()) return {};
    names[number] = name;
  }
  for (size_t number = 0; number < classes; ++number) {
    if (names[number].empty()) names[number] = to_text(number);
  }
  return names;
}

/// Whether a name such as `Test_Set` has one of these words.
bool has_word_of(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = io::lower_case(std::string(name));
  for (size_t start = 0; start < lower.size();) {
    const size_t end = std::min(lower.find_first_of("_-. 0123456789", start), lower.size());
    if (std::ranges::count(words, std::string_view(lower).substr(start, end - start)) > 0) return true;
    start = end + 1;
  }
  return false;
}

/// The top folder of a data set has subfolders too, which a model would learn to tell apart.
void refuse_parts_as_classes(const std::string& path, const std::vector<std::string>& subfolders, bool has_pictures) {
  std::string training, held_out, pictures, masks;
  bool has_other = false;
  for (const std::string& name : subfolders) {
    const std::string folder = (std::filesystem::path(path) / name).string();
    if (has_word_of(name, {"train", "training"})) {
      training = folder;
    } else if (has_word_of(name, {"val", "valid", "validation", "dev", "eval", "test", "testing"})) {
      held_out = folder;
    } else if (io::is_one_of(io::folded(name), {"images", "image", "imgs", "img"})) {
      pictures = folder;
    } else if (io::is_one_of(io::folded(name), {"masks", "mask", "labels", "label", "annotations"})) {
      masks = folder;
    } else {
      has_other = true;
    }
  }
  if (has_other) return;
  require(training.empty() || held_out.empty(),
          "its subfolders are the parts of a data set, and no classes. Give {} as `data.train`, and perhaps {} as "
          "`data.validation`. If they are classes, rename them.",
          training, held_out);
  require(!has_pictures || pictures.empty() || masks.empty(),
          "its subfolders are pictures and their masks, and no classes. Write {{images: {}, masks: {}}}. If they are "
          "classes, rename them.",
          pictures, masks);
}

class FolderSamples final : public Samples {
 public:
  FolderSamples(const std::string& path, io::Listing listing, Encoding given, Purpose purpose)
      : purpose_(purpose), files_(std::move(listing.files)) {
    encoding = std::move(given);
    notes = std::move(listing.notes);
    if (purpose != Purpose::predicting) {
      leave_loose_files_out(path);
      if (purpose == Purpose::learning) learn_from(path, listing.subfolders);
      number_classes(path);
    }
    for (const io::ListedFile& file : files_) paths_->push_back(file.path);
  }

  Ints items() const override { return numbers_below(std::ssize(files_)); }

  std::vector<Ints> items_by_class() const override { return members_; }
  std::vector<uint32_t> fingerprints(const Ints& items) const override {
    std::vector<uint32_t> sums(items.size());
    for_each_in_parallel(std::ssize(items), [&](int64_t i) {
      const std::filesystem::path& path = files_[items[i]].path;
      sums[i] = encoding.has_pictures ? io::checksum(io::read_file(path))
                                      : fingerprint_of_text(plain_text(io::read_decoded(path, largest_text_bytes)));
    });
    return sums;
  }
  Location where(int64_t item) const override { return {files_[item].path}; }
  std::filesystem::path picture_of(int64_t item) const override {
    return encoding.has_pictures ? files_[item].path : "";
  }

  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    require(keep.empty(), "a folder has no column to keep. Its files' names are always written.");
    Examples result = {std::ssize(items)};
    std::vector<int32_t> classes;
    io::TextColumn& names = result.kept.emplace_back(io::TextColumn{"file", {}});
    for (const int64_t item : items) {
      if (purpose_ == Purpose::predicting) names.cells.push_back(files_[item].name);
      if (purpose_ != Purpose::predicting) classes.push_back(classes_[item]);
    }
    if (!classes.empty()) result.targets = {tensor(classes, {result.rows})};
    if (!encoding.has_pictures) {
      std::vector<std::string>& texts = result.texts.emplace_back(items.size());
      std::mutex mutex;
      for_each_in_parallel(result.rows, [&](int64_t row) {
        std::string verbatim = verbatim_text(io::read_decoded(files_[items[row]].path, largest_text_bytes));
        texts[row] = io::trimmed(verbatim);
        if (texts[row].size() == verbatim.size()) return;
        const std::scoped_lock lock(mutex);
        result.verbatim_texts[{0, row}] = std::move(verbatim);
      });
      return result;
    }
    add_picture_rows(result, paths_, items, encoding);
    return result;
  }

 private:
  void leave_loose_files_out(const std::string& path) {
    const std::string first = files_[0].name;
    const size_t loose = std::erase_if(files_, [](const io::ListedFile& file) { return file.subfolder.empty(); });
    require(!files_.empty(), "it needs a subfolder for each class, with that class's files in it.");
    if (loose == 0) return;
    notes.push_back(format_text("{}: {}{} in no class's subfolder, and so left out.", path, io::excerpt(first),
                                loose > 1 ? format_text(" and {} more files are", loose - 1) : " is"));
  }

  void learn_from(const std::string& path, const std::vector<std::string>& subfolders) {
    const bool is_new = !FirstDefaults::apply();
    if (is_new) refuse_parts_as_classes(path, subfolders, encoding.has_pictures);
    if (!encoding.has_pictures) encoding.texts = "text";
    encoding.rounds_pixels = is_new && encoding.version > 1 && encoding.has_pictures &&
                             is_worth_rounding(std::ssize(files_), encoding.shape());
    const std::optional<Names> numbers = is_new ? placed_by_number(subfolders, subfolders.size()) : std::nullopt;
    encoding.targets = {{.name = "label", .kind = "category", .categories = numbers.value_or(subfolders)}};
  }

  void number_classes(const std::string& path) {
    require(encoding.targets.size() == 1 && encoding.targets[0].is_category(),
            "the model's target is not a class with a name, so subfolders cannot give it.");
    const Categories& names = encoding.targets[0].categories;
    members_.resize(names.size());
    for (const io::ListedFile& file : files_) {
      const std::optional<int32_t> found = names.find(file.subfolder);
      if (!found)
        refuse("the training data has no class {}.{}", io::excerpt(file.subfolder),
               suggest(file.subfolder, names.names()));
      members_[*found].push_back(std::ssize(classes_));
      classes_.push_back(*found);
    }
    if (purpose_ == Purpose::learning)
      std::ranges::move(notes_on_empty_classes(path, encoding, members_), std::back_inserter(notes));
  }

  Purpose purpose_;
  std::vector<io::ListedFile> files_;
  /// The paths of `files_`, for examples that outlive this.
  std::shared_ptr<Paths> paths_ = std::make_shared<Paths>();
  std::vector<int32_t> classes_;
  /// The files of each class.
  std::vector<Ints> members_;
};

}  // namespace

std::string plain_text(std::string_view decoded) { return verbatim_text(io::trimmed(decoded)); }

std::string verbatim_text(std::string_view decoded) {
  std::string text;
  for (size_t i = 0; i < decoded.size(); ++i) {
    if (!decoded.substr(i).starts_with("\r\n")) text += decoded[i] == '\r' ? '\n' : decoded[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::vector<std::string> notes_on_empty_classes(const std::string& path, const Encoding& encoding,
                                                const std::vector<Ints>& members) {
  std::vector<std::string> notes;
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].empty())
      notes.push_back(
          format_text("{}: the class {} has no file.", path, io::excerpt(encoding.targets[0].categories[i])));
  }
  return notes;
}

std::unique_ptr<Samples> open_folder(const std::string& path, Encoding encoding, Purpose purpose) {
  io::Listing listing = listing_of(path, encoding);
  return std::make_unique<FolderSamples>(path, std::move(listing), std::move(encoding), purpose);
}

std::unique_ptr<Samples> open_folder_of_classes(const std::string& path, Encoding encoding, int64_t classes) {
  io::Listing listing = listing_of(path, encoding);
  const std::vector<std::string>& subfolders = listing.subfolders;
  const std::optional<Names> numbers = placed_by_number(subfolders, classes);
  require(numbers || std::ssize(subfolders) == classes,
          "it has {} subfolders, but the model has {} classes, and no names for them. Give each class a subfolder, "
          "even an empty one, or name the subfolders by their classes' numbers, from 0.",
          subfolders.size(), classes);
  encoding.targets = {{.name = "label", .kind = "category", .categories = numbers.value_or(subfolders)}};
  return std::make_unique<FolderSamples>(path, std::move(listing), std::move(encoding), Purpose::scoring);
}

std::unique_ptr<Samples> open_files(const std::vector<std::string>& paths, Encoding encoding) {
  io::Listing all;
  for (const std::string& path : paths) {
    io::Listing listing = listing_of(path, encoding);
    for (io::ListedFile& file : listing.files) {
      // Files of different folders may have the same name.
      file.name = located({path}, [&] { return io::decoded_text(file.path.string()); });
      all.files.push_back(std::move(file));
    }
    all.notes.insert(all.notes.end(), listing.notes.begin(), listing.notes.end());
  }
  return std::make_unique<FolderSamples>("", std::move(all), std::move(encoding), Purpose::predicting);
}

}  // namespace lamina::detail
