#include "data/picture_rows.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/pictures.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "data/parallel.h"
#include "data/picture_crop.h"
#include "data/shared_reading.h"
#include "data/working_copy.h"

namespace lamina::detail {
namespace {

/// The part of an encoding that makes a row of a picture.
struct PictureFormat {
  explicit PictureFormat(const Encoding& encoding)
      : shape(encoding.shape()),
        reading(encoding.pictures_as_shown ? io::PictureReading::as_shown : io::PictureReading::as_keras),
        rounds(encoding.rounds_pixels),
        resizing(encoding.resizing) {}

  int channels() const { return static_cast<int>(shape[2]); }
  size_t size() const { return int64_t{shape.elements()}; }

  void write(const io::Picture& picture, float* values) const {
    if (resizing) return resize_and_crop(picture, *resizing, shape[0], shape[1], values);
    io::resize_picture(picture, shape[0], shape[1], values);
    if (!rounds) return;
    const float steps = picture.value_bytes == 1 ? 1 : io::steps_per_level;
    std::transform(values, values + size(), values,
                   [steps](float value) { return nearest_step(value, steps) / steps; });
  }

  /// Pixels are never negative, and this is much faster than `std::round`.
  static float nearest_step(float value, float steps) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings)
    return static_cast<float>(static_cast<int32_t>(value * steps + 0.5F));
  }

  Shape shape;
  io::PictureReading reading;
  bool rounds;
  std::optional<PictureResizing> resizing;
};

/// A row in 8 or 16 bits a value, which gives back the very same floats.
template <class Value>
class PackedRow {
 public:
  /// Leaves it empty if a value lies between two steps.
  void pack(const std::vector<float>& row) {
    values_.resize(row.size());
    bool is_exact = true;
    for (size_t i = 0; i < row.size(); ++i) {
      values_[i] = static_cast<Value>(PictureFormat::nearest_step(row[i], steps));
      is_exact &= unpacked(values_[i]) == row[i];
    }
    if (!is_exact) values_ = std::vector<Value>();
  }
  void unpack(float* row) const {
    std::ranges::transform(values_, row, [](Value value) { return unpacked(value); });
  }
  size_t bytes() const { return values_.size() * sizeof(Value); }

  /// Leaves it empty.
  void move_to(const WorkingCopy& copy, uint64_t offset) {
    copy.write(offset, values_.data(), bytes());
    values_ = std::vector<Value>();
  }
  static PackedRow read_from(const WorkingCopy& copy, uint64_t offset, size_t size) {
    PackedRow row;
    row.values_.resize(size);
    copy.read(offset, row.values_.data(), row.bytes());
    return row;
  }

 private:
  static constexpr float steps = sizeof(Value) == 1 ? 1 : io::steps_per_level;
  static float unpacked(Value value) { return static_cast<float>(value) / steps; }

  std::vector<Value> values_;
};

class PictureRows {
 public:
  PictureRows(std::shared_ptr<const Paths> paths, Ints items, const Encoding& encoding, PictureCheck check)
      : paths_(std::move(paths)), items_(std::move(items)), format_(encoding), check_(std::move(check)) {}

  void fill(int64_t row, float* values) {
    if (!is_surveyed_) return naming_all_bad([&] { format_.write(read(items_[row]), values); });
    const Seen& seen = seen_[row];
    if (seen.shallow.bytes() > 0) return seen.shallow.unpack(values);
    if (seen.deep.bytes() > 0) return seen.deep.unpack(values);
    if (copy_ && seen.copied_value_bytes == 1)
      return PackedRow<uint8_t>::read_from(*copy_, place_of(row, 1), format_.size()).unpack(values);
    if (copy_ && seen.copied_value_bytes == 2)
      return PackedRow<uint16_t>::read_from(*copy_, place_of(row, 2), format_.size()).unpack(values);
    format_.write(read(items_[row]), values);
    io::require_unchanged(seen.stamp, io::stamp_of(path_at(row)), path_at(row));
  }

  /// The first call decodes all pictures, and holds as many rows as there is room for. Ranks that read together all
  /// make it: those of a machine each decode a share of the pictures, into one working copy.
  uint32_t checksum() {
    const std::lock_guard lock(survey_mutex_);
    if (!is_surveyed_) among_readers([&] { naming_all_bad([&] { survey(); }); });
    return checksum_;
  }

 private:
  struct Seen {
    io::FileStamp stamp;
    PackedRow<uint8_t> shallow;
    PackedRow<uint16_t> deep;
    /// 0 unless the row is in the working copy.
    uint32_t copied_value_bytes = 0;
  };
  /// What a rank tells the others of a picture that it has decoded.
  struct Entry {
    uint32_t sum = 0, copied_value_bytes = 0;
  };

  /// The working copy has all entries, then a place for each row in 8 bits, and then one in 16. Most stay holes.
  uint64_t place_of(int64_t row, uint32_t value_bytes) const {
    return items_.size() * (sizeof(Entry) + (value_bytes - 1) * format_.size()) + row * value_bytes * format_.size();
  }

  const std::filesystem::path& path_at(int64_t row) const { return (*paths_)[items_[row]]; }
  io::Picture read(int64_t item) const {
    const std::filesystem::path& path = (*paths_)[item];
    io::Picture picture = io::read_picture(path, format_.channels(), format_.reading);
    if (check_) located({path.string()}, [&] { check_(item, picture); });
    return picture;
  }

  void survey() {
    if (is_reading_shared()) copy_.emplace();
    const uint64_t room = std::min(most_held_picture_bytes, memory_limit() / 8 / (copy_ ? copy_->writers() : 1));
    std::atomic<uint64_t> held = 0;
    std::vector<Entry> entries(items_.size());
    seen_.assign(items_.size(), {});
    for_each_in_parallel(std::ssize(items_), [&](int64_t row) {
      Seen& seen = seen_[row];
      seen.stamp = io::stamp_of(path_at(row));
      if (copy_ && !copy_->is_own(row)) return;
      const io::Picture picture = read(items_[row]);
      entries[row].sum = io::checksum({reinterpret_cast<const char*>(picture.values.get()), picture.bytes()},
                                      static_cast<uint32_t>(8 * picture.width + picture.orientation));
      if (held + format_.size() * picture.value_bytes <= room) {
        std::vector<float> values(format_.size());
        format_.write(picture, values.data());
        picture.value_bytes == 1 ? seen.shallow.pack(values) : seen.deep.pack(values);
        held += seen.shallow.bytes() + seen.deep.bytes();
      }
      if (copy_) move_to_copy(*copy_, row, entries[row]);
    });
    if (copy_) {
      copy_->wait_for_writers();
      copy_->read(0, entries.data(), entries.size() * sizeof(Entry));
    }
    std::vector<uint32_t> sums;
    for (size_t row = 0; row < entries.size(); ++row) {
      sums.push_back(entries[row].sum);
      seen_[row].copied_value_bytes = entries[row].copied_value_bytes;
    }
    checksum_ = io::checksum({reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(uint32_t)});
    is_surveyed_ = true;
  }

  void move_to_copy(const WorkingCopy& copy, int64_t row, Entry entry) {
    Seen& seen = seen_[row];
    entry.copied_value_bytes = (seen.shallow.bytes() + seen.deep.bytes()) / format_.size();
    seen.shallow.move_to(copy, place_of(row, 1));
    seen.deep.move_to(copy, place_of(row, 2));
    copy.write(row * sizeof entry, &entry, sizeof entry);
  }

  template <class Action>
  void naming_all_bad(const Action& action) {
    try {
      action();
    } catch (const InputError&) {
      const std::lock_guard lock(failures_mutex_);
      if (failures_.empty()) {
        failures_ = failures_of(std::ssize(*paths_), [&](int64_t item) {
          if (!(*paths_)[item].empty()) read(item);
        });
      }
      if (failures_.size() > 1) require_all_readable("pictures", failures_);
      throw;
    }
  }

  const std::shared_ptr<const Paths> paths_;
  const Ints items_;
  const PictureFormat format_;
  const PictureCheck check_;

  std::mutex survey_mutex_;
  std::atomic<bool> is_surveyed_ = false;
  std::vector<Seen> seen_;
  std::optional<WorkingCopy> copy_;
  uint32_t checksum_ = 0;

  std::mutex failures_mutex_;
  std::vector<std::string> failures_;
};

}  // namespace

bool is_worth_rounding(int64_t pictures, const Shape& shape) {
  constexpr uint64_t small_set_bytes = uint64_t{64} << 20;
  return pictures * Spec{shape}.bytes() > small_set_bytes;
}

void encode_picture(std::string_view bytes, const Encoding& encoding, float* values) {
  require(bytes.size() <= io::largest_picture_bytes, "it is larger than the limit of {} MiB.",
          io::largest_picture_bytes >> 20);
  const PictureFormat format(encoding);
  format.write(io::decode_picture(bytes, format.channels(), format.reading), values);
}

std::vector<std::string> failures_of(int64_t count, const std::function<void(int64_t)>& read) {
  std::vector<std::string> failures(count);
  for_each_in_parallel(count, [&](int64_t item) {
    try {
      read(item);
    } catch (const InputError& error) {
      failures[item] = error.what();
    }
  });
  std::erase(failures, "");
  return failures;
}

void require_all_readable(const char* files, const std::vector<std::string>& failures) {
  require(failures.size() != 1, "{}", failures.empty() ? "" : failures[0]);
  std::string list;
  for (const std::string& failure : failures) list += "\n  " + failure;
  require(failures.empty(), "{} {} cannot be read. Replace them, or move them away:{}", failures.size(), files, list);
}

void add_picture_rows(Examples& examples, std::shared_ptr<const Paths> paths, Ints items, const Encoding& encoding,
                      PictureCheck check) {
  const auto rows = std::make_shared<PictureRows>(std::move(paths), std::move(items), encoding, std::move(check));
  examples.fill = [rows](int64_t row, float* values) { rows->fill(row, values); };
  examples.checksum = [rows] { return rows->checksum(); };
}

}  // namespace lamina::detail
