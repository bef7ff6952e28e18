// Arrays that are read a batch at a time. One whose rows cannot be read singly is first unpacked to a working copy.

#include "arrays/array_rows.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/cpu.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "arrays/change_watch.h"
#include "arrays/formats.h"
#include "arrays/source.h"
#include "containers/plain_file.h"
#include "containers/zip_archive.h"
#include "hdf5/hdf5_file.h"

namespace lamina::io {
namespace {

using File = std::shared_ptr<const PlainFile>;

constexpr size_t block_bytes = size_t{4} << 20;

int64_t rows_of(const ArrayLayout& layout) { return layout.shape[0]; }
size_t row_elements(const ArrayLayout& layout) { return int64_t{layout.shape.elements()} / rows_of(layout); }
size_t row_bytes(const ArrayLayout& layout) { return row_elements(layout) * layout.element.bytes; }
uint64_t all_bytes(const ArrayLayout& layout) { return rows_of(layout) * row_bytes(layout); }
bool is_transposed(const ArrayLayout& layout) { return layout.fortran_order && layout.shape.rank() > 1; }

RowReader rows_in(const File& file, uint64_t offset, const ArrayLayout& layout) {
  return [file, offset, bytes = row_bytes(layout)](int64_t first, int64_t count, std::byte* destination) {
    file->read(offset + first * bytes, destination, count * bytes);
  };
}

/// Reads rows of elements in Fortran's order, where each column lies in one piece.
RowReader transposed_rows_in(const File& file, uint64_t offset, const ArrayLayout& layout) {
  return [file, offset, layout](int64_t first, int64_t count, std::byte* destination) {
    const size_t bytes = layout.element.bytes, columns = row_elements(layout);
    std::vector<std::byte> values(count * bytes);
    for (size_t column = 0; column < columns; ++column) {
      file->read(offset + (column * rows_of(layout) + first) * bytes, values.data(), values.size());
      size_t place = 0;
      for (size_t axis = 1, rest = column; axis < layout.shape.size(); ++axis) {
        const auto length = static_cast<size_t>(int64_t{layout.shape[axis]});
        place = place * length + rest % length;
        rest /= length;
      }
      for (int64_t row = 0; row < count; ++row)
        std::memcpy(destination + (row * columns + place) * bytes, &values[row * bytes], bytes);
    }
  };
}

/// Reads all rows in order, if memory allows in multiples of `rows_together`.
RowReader working_copy(const RowReader& read, const ArrayLayout& layout, int64_t rows_together) {
  const auto rows_within = [&](uint64_t bytes) { return std::max<int64_t>(1, bytes / row_bytes(layout)); };
  const int64_t whole_groups = std::max<int64_t>(1, rows_within(block_bytes) / rows_together) * rows_together;
  const int64_t block_rows = std::min({whole_groups, rows_within(detail::memory_limit() / 8), rows_of(layout)});
  const detail::Buffer block = detail::allocate_buffer(block_rows * row_bytes(layout));
  const File copy = std::make_shared<PlainFile>();
  for (int64_t first = 0; first < rows_of(layout); first += block_rows) {
    const int64_t count = std::min(block_rows, rows_of(layout) - first);
    read(first, count, block.get());
    copy->append(block.get(), count * row_bytes(layout));
  }
  return rows_in(copy, 0, layout);
}

File working_copy(ByteSource& source, uint64_t bytes) {
  File copy = std::make_shared<PlainFile>();
  std::vector<std::byte> block(std::min<uint64_t>(bytes, block_bytes));
  for (uint64_t done = 0; done < bytes; done += block.size()) {
    const size_t count = std::min<uint64_t>(block.size(), bytes - done);
    source.read(block.data(), count);
    copy->append(block.data(), count);
  }
  source.expect_end();
  return copy;
}

RowReader rows_in_any_order(const File& file, uint64_t offset, const ArrayLayout& layout) {
  // Each block takes a read for each column, so short columns would make for many reads.
  constexpr int64_t rows_together = 1024;
  return is_transposed(layout) ? working_copy(transposed_rows_in(file, offset, layout), layout, rows_together)
                               : rows_in(file, offset, layout);
}

/// An array of which only the header has been read.
struct Found {
  ArrayLayout layout;
  bool needs_copy = false;
  std::function<RowReader()> open = {};
  std::optional<ChangeWatch> watch = {};
};

class CountingSource final : public ByteSource {
 public:
  explicit CountingSource(ByteSource& inner) : inner_(inner) {}
  uint64_t most_bytes() const override { return inner_.most_bytes(); }
  uint64_t position() const { return position_; }

 private:
  size_t read_some(void* destination, size_t bytes) override {
    inner_.read(destination, bytes);
    position_ += bytes;
    return bytes;
  }

  ByteSource& inner_;
  uint64_t position_ = 0;
};

/// An npy or IDX array. `file` is null unless it holds just the bytes of `source`.
Found single_array(const std::shared_ptr<ByteSource>& source, const File& file) {
  CountingSource header(*source);
  Magic magic = {};
  header.read(magic.data(), magic.size());
  require(magic == npy_magic || is_idx(magic), "this is not an npy or IDX file.");
  const ArrayLayout layout = magic == npy_magic ? read_npy_header(header) : read_idx_header(magic, header);
  require_room(layout.shape, layout.element.bytes, source->most_bytes());
  return {layout, file == nullptr || is_transposed(layout), [source, file, layout, offset = header.position()] {
            if (file == nullptr) return rows_in_any_order(working_copy(*source, all_bytes(layout)), 0, layout);
            require(file->size() >= offset + all_bytes(layout), "the file is cut short: it ends before its data does.");
            require(file->size() == offset + all_bytes(layout),
                    "the file is damaged: it holds more data than its header says.");
            return rows_in_any_order(file, offset, layout);
          }};
}

Found in_npz(const Source& source) {
  struct Member {
    ZipReader archive;
    std::unique_ptr<ByteSource> bytes = {};
  };
  const auto member = std::make_shared<Member>(Member{ZipReader(source.file)});
  member->bytes = member->archive.open(member->archive.has(source.key) ? source.key : source.key + ".npy");
  return single_array({member, member->bytes.get()}, nullptr);
}

Found in_hdf5(const Source& source, ChangeWatch& watch) {
  const StoredRows rows = Hdf5Reader(source.file, Hdf5Reader::Reach::other_files)
                              .stored_rows(source.key.substr(source.key.starts_with('/') ? 1 : 0));
  watch.add_others(rows.files);
  constexpr int64_t most_rows_read_for_one = 4;
  const bool needs_copy = rows.rows_together > most_rows_read_for_one;
  return {rows.layout, needs_copy, [rows, needs_copy, path = source.file] {
            if (rows.offset) return rows_in(std::make_shared<PlainFile>(path), *rows.offset, rows.layout);
            return needs_copy ? working_copy(rows.read, rows.layout, rows.rows_together) : rows.read;
          }};
}

Found in_own_file(const Source& source) {
  require(source.key.empty(), "this is not an npz or HDF5 file.");
  const File file = std::make_shared<PlainFile>(source.file);
  const std::shared_ptr<ByteSource> bytes = open_unpacked(source.file);
  return single_array(bytes, bytes->most_bytes() == file->size() ? file : nullptr);
}

std::optional<Found> find_array(const Source& source) {
  try {
    const FileFormat format = format_of(source.file);
    ChangeWatch watch(source.file);
    Found found = format == FileFormat::hdf5 ? in_hdf5(source, watch)
                                             : (format == FileFormat::zip ? in_npz(source) : in_own_file(source));
    found.watch = std::move(watch);
    return found;
  } catch (const InputError&) {
    return {};  // load_array says what is wrong
  }
}

bool is_large(const Found& array, std::optional<DType> dtype) {
  if (array.layout.shape.empty() || array.layout.shape.elements() == 0) return false;
  const double loaded_bytes = static_cast<double>(array.layout.shape.elements().code()) *
                              static_cast<double>(size_of(dtype.value_or(DType::float32)));
  if (const auto chosen = chosen_largest_loaded()) return loaded_bytes > static_cast<double>(*chosen);
  // A read for each row is cheap beside a step on rows this long, so they need not wait until memory is scarce.
  const bool streams_well = !array.needs_copy && row_bytes(array.layout) >= 1024;
  // Each of several ranks then reads only its own rows.
  if (streams_well && (loaded_bytes > 0x1p28 || process_count() > 1)) return true;
  // A run has several arrays, and a model.
  return loaded_bytes > static_cast<double>(detail::memory_limit()) / 8 / detail::ranks_on_machine();
}

class StreamedArray final : public ArrayRows {
 public:
  StreamedArray(std::string source, const Found& array, std::optional<DType> dtype)
      : where_{std::move(source)}, layout_(array.layout), dtype_(dtype), watch_(array.watch) {
    watched([&] { read_ = array.open(); });
    // A working copy no longer depends on the file.
    if (array.needs_copy) watch_.reset();
    layout_.fortran_order = false;
    // Whoever checks the values knows the numbers of their rows.
    if (dtype && !is_floating(*dtype))
      dtype_ = layout_.element.kind == ElementType::Kind::floating ? std::optional(DType::float64) : std::nullopt;
  }

  const Shape& shape() const override { return layout_.shape; }

  Tensor read(std::span<const int64_t> rows) const override {
    ArrayLayout part = layout_;
    part.shape[0] = std::ssize(rows);
    ArrayBuilder builder(part, dtype_);
    watched([&] {
      if (builder.needs_no_conversion()) return gather(rows, detail::bytes_of(builder.result()));
      const detail::Buffer stored = detail::allocate_buffer(rows.size() * row_bytes(layout_));
      gather(rows, stored.get());
      builder.append(stored.get(), builder.size());
    });
    return builder.result();
  }

 private:
  void watched(const std::function<void()>& action) const {
    located(where_, [&] { watch_ ? watch_->during(action) : action(); });
  }

  void gather(std::span<const int64_t> rows, std::byte* destination) const {
    const size_t bytes = row_bytes(layout_);
    const auto read_run = [&](int64_t first, int64_t count) {
      for (int64_t begin = first, end = first + 1; begin < first + count; begin = end++) {
        while (end < first + count && rows[end] == rows[end - 1] + 1) ++end;
        read_(rows[begin], end - begin, destination + begin * bytes);
      }
    };
    // One core reads a large batch more slowly than a GPU trains on it. For a small one the kernels keep their threads.
    if (rows.size() * bytes < block_bytes) return read_run(0, std::ssize(rows));
    detail::share_out(std::ssize(rows), static_cast<int64_t>(bytes), read_run);
  }

  Location where_;
  ArrayLayout layout_;
  std::optional<DType> dtype_;
  std::optional<ChangeWatch> watch_;
  RowReader read_;
};

}  // namespace

std::optional<uint64_t> chosen_largest_loaded() {
  const char* setting = std::getenv("LAMINA_STREAM_ABOVE_MIB");
  if (setting == nullptr || *setting == '\0') return {};
  uint32_t mib = 0;
  const auto [end, error] = std::from_chars(setting, setting + std::strlen(setting), mib);
  if (error != std::errc() || *end != '\0')
    refuse_at({"LAMINA_STREAM_ABOVE_MIB"}, "expected a whole number of MiB, got '{}'.", setting);
  return uint64_t{mib} << 20;
}

std::shared_ptr<const ArrayRows> stream_if_large(const std::string& source, std::optional<DType> dtype) {
  const std::optional<Found> array = find_array(split(source));
  return array && is_large(*array, dtype) ? std::make_shared<StreamedArray>(source, *array, dtype) : nullptr;
}

}  // namespace lamina::io
