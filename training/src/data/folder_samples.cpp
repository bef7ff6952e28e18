// Folders of pictures or texts, with a subfolder for each class.

#include <lamina/io/detail/checksum.h>
#include <lamina/io/detail/folders.h>
#include <lamina/io/detail/picture_reader.h>
#include <lamina/io/detail/text.h>

#include "data/categories.h"
#include "data/parallel.h"
#include "data/samples.h"

namespace lamina::detail {
namespace {

class FolderSamples final : public Samples {
 public:
  FolderSamples(const std::string& path, Encoding given, Purpose purpose) : purpose_(purpose) {
    encoding = std::move(given);
    io::Listing listing = io::list_folder(path, encoding.has_pictures ? io::FileKind::picture : io::FileKind::text);
    notes = std::move(listing.notes);
    files_ = std::move(listing.files);
    if (purpose == Purpose::predicting) return;

    const std::string first = files_[0].name;
    const size_t loose = std::erase_if(files_, [](const io::ListedFile& file) { return file.subfolder.empty(); });
    require(!files_.empty(), "it needs a subfolder for each class, with that class's files in it.");
    if (loose > 0) {
      notes.push_back(format_text("{}: {}{} in no class's subfolder, and so left out.", path, io::excerpt(first),
                                  loose > 1 ? format_text(" and {} more files are", loose - 1) : " is"));
    }
    if (purpose == Purpose::learning) {
      if (!encoding.has_pictures) encoding.texts = "text";
      encoding.targets = {{.name = "label", .kind = "category", .categories = listing.subfolders}};
    }
    require(encoding.targets.size() == 1 && encoding.targets[0].is_category(),
            "the model's target is not a class with a name, so subfolders cannot give it.");
    number_classes(path);
  }

  Ints items() const override { return numbers_below(std::ssize(files_)); }

  ItemSplit split(double fraction, int64_t seed) const override {
    return split_each_class(members_, fraction, seed, "files");
  }

  ItemSplit split(const Fold& fold) const override {
    if (fold.count > std::ssize(files_))
      refuse_at({"--folds"}, "{} files cannot be dealt into {} folds.", files_.size(), fold.count);
    return fold_each_class(members_, fold);
  }

  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    require(keep.empty(), "a folder has no column to keep. Its files' names are always written.");
    Examples result = {std::ssize(items)};
    const auto paths = std::make_shared<std::vector<std::filesystem::path>>();
    std::vector<int32_t> classes;
    io::TextColumn& names = result.kept.emplace_back(io::TextColumn{"file", {}});
    for (const int64_t item : items) {
      paths->push_back(files_[item].path);
      if (purpose_ == Purpose::predicting) names.cells.push_back(files_[item].name);
      if (purpose_ != Purpose::predicting) classes.push_back(classes_[item]);
    }
    if (!classes.empty()) result.targets = {tensor(classes, {result.rows})};
    if (!encoding.has_pictures) {
      std::vector<std::string>& texts = result.texts.emplace_back(paths->size());
      for_each_in_parallel(result.rows, [&](int64_t row) {
        texts[row] = plain_text(io::read_decoded((*paths)[row], largest_text_bytes));
      });
      return result;
    }
    const Shape shape = encoding.shape();
    const auto picture = [paths, channels = static_cast<int>(shape[2])](int64_t row) {
      return io::read_picture((*paths)[row], channels);
    };
    result.fill = [picture, shape](int64_t row, float* values) {
      io::resize_picture(picture(row), shape[0], shape[1], values);
    };
    result.checksum = [picture, rows = result.rows] {
      std::vector<uint32_t> sums(rows);
      for_each_in_parallel(rows, [&](int64_t row) {
        const io::Picture one = picture(row);
        sums[row] = io::checksum({reinterpret_cast<const char*>(one.values.get()),
                                  static_cast<size_t>(one.height * one.width * one.channels)},
                                 static_cast<uint32_t>(8 * one.width + one.orientation));
      });
      return io::checksum({reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(uint32_t)});
    };
    return result;
  }

 private:
  void number_classes(const std::string& path) {
    const Names& names = encoding.targets[0].categories;
    const CategoryIndex index(names);
    members_.resize(names.size());
    for (const io::ListedFile& file : files_) {
      const std::optional<int32_t> found = index.find(file.subfolder);
      if (!found)
        refuse("the training data has no class {}.{}", io::excerpt(file.subfolder), suggest(file.subfolder, names));
      members_[*found].push_back(std::ssize(classes_));
      classes_.push_back(*found);
    }
    for (size_t i = 0; i < names.size() && purpose_ == Purpose::learning; ++i) {
      if (members_[i].empty())
        notes.push_back(format_text("{}: the class {} has no file.", path, io::excerpt(names[i])));
    }
  }

  Purpose purpose_;
  std::vector<io::ListedFile> files_;
  std::vector<int32_t> classes_;
  /// The files of each class.
  std::vector<Ints> members_;
};

}  // namespace

std::string plain_text(std::string_view decoded) {
  const std::string_view inner = io::trimmed(decoded);
  std::string text;
  for (size_t i = 0; i < inner.size(); ++i) {
    if (!inner.substr(i).starts_with("\r\n")) text += inner[i] == '\r' ? '\n' : inner[i];
  }
  return text;
}

std::unique_ptr<Samples> open_folder(const std::string& path, Encoding encoding, Purpose purpose) {
  return std::make_unique<FolderSamples>(path, std::move(encoding), purpose);
}

}  // namespace lamina::detail
