#include "hub/safetensors.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "configs/json.h"
#include "containers/elements.h"
#include "text/text.h"

namespace lamina::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

constexpr uint64_t length_bytes = sizeof(uint64_t);
/// A tensor takes about 100 bytes of the header, and a map has at most 25,000 keys.
constexpr uint64_t most_header_bytes = 16 << 20;
constexpr auto metadata_key = "__metadata__";

struct StoredType {
  std::string_view name;
  ElementType::Kind kind;
  size_t bytes;
};

/// Null for the others, such as the 8-bit floats.
const StoredType* stored_type(std::string_view name) {
  using enum ElementType::Kind;
  static constexpr std::array<StoredType, 13> types = {{{"F32", floating, 4},
                                                        {"F16", floating, 2},
                                                        {"BF16", floating, 2},
                                                        {"F64", floating, 8},
                                                        {"I64", integer, 8},
                                                        {"I32", integer, 4},
                                                        {"I16", integer, 2},
                                                        {"I8", integer, 1},
                                                        {"U64", natural, 8},
                                                        {"U32", natural, 4},
                                                        {"U16", natural, 2},
                                                        {"U8", natural, 1},
                                                        {"BOOL", boolean, 1}}};
  const auto* found = std::ranges::find(types, name, &StoredType::name);
  return found == types.end() ? nullptr : found;
}

/// One tensor's bytes. They are copied out of the file, so their alignment there does not matter.
class TensorBytes : public ByteSource {
 public:
  TensorBytes(const ByteRange& file, uint64_t begin, uint64_t end) : file_(file), next_(begin), end_(end) {}
  uint64_t most_bytes() const override { return end_ - next_; }

 private:
  size_t read_some(void* destination, size_t bytes) override {
    const size_t count = std::min<uint64_t>(bytes, end_ - next_);
    file_.read(std::exchange(next_, next_ + count), destination, count);
    return count;
  }

  const ByteRange& file_;
  uint64_t next_, end_;
};

Tensor read_bfloat16(ByteSource& source, const Shape& shape) {
  Tensor result = detail::allocate_tensor({shape, DType::bfloat16});
  source.read(detail::bytes_of(result), result.spec().bytes());
  return result;
}

uint64_t count_in(const Config& value) {
  require(value.kind() == Config::Kind::integer && value.as_integer() >= 0,
          "expected a whole number that is not negative, but found {}.", excerpt(to_text(value)));
  return value.as_integer();
}

SafetensorsFile::Entry entry_of(const Config& described, uint64_t data_begin, uint64_t file_bytes) {
  const std::vector<Config>& offsets = described.at("data_offsets").items();
  require(offsets.size() == 2, "'data_offsets' must be two numbers.");
  const uint64_t begin = count_in(offsets[0]), end = count_in(offsets[1]);
  require(begin <= end, "its data ends before it begins.");
  require(end <= file_bytes - data_begin, "the file is cut short: it ends before this tensor's data does.");
  SafetensorsFile::Entry entry{described.at("dtype").as_text(), {}, data_begin + begin, data_begin + end};
  // An empty tensor's other lengths are bounded too, since shapes multiply them.
  uint64_t bound = 1;
  for (const Config& length : described.at("shape").items()) {
    require(!__builtin_mul_overflow(bound, std::max<uint64_t>(count_in(length), 1), &bound) && bound < 1ULL << 48,
            "its shape is larger than any file.");
    entry.shape.emplace_back(length.as_integer());
  }
  if (const StoredType* type = stored_type(entry.dtype)) {
    const uint64_t needed = int64_t{entry.shape.elements()} * type->bytes;
    require(needed == end - begin, "{} of shape {} takes {} bytes, but the header gives it {}.", entry.dtype,
            entry.shape, needed, end - begin);
  }
  return entry;
}

/// The format allows no overlap, so a small file cannot stand for a vast model, and no gap that could hide another
/// file.
void require_tiling(const std::map<std::string, SafetensorsFile::Entry>& entries, uint64_t begin, uint64_t end) {
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  spans.reserve(entries.size());
  for (const auto& [name, entry] : entries) spans.emplace_back(entry.begin, entry.end);
  std::ranges::sort(spans);
  for (const auto& [first, last] : spans) {
    require(first == begin, "the file is damaged: its tensors {} at byte {}.",
            first < begin ? "overlap" : "leave a gap", std::min(first, begin));
    begin = last;
  }
  require(begin == end, "the file is damaged: it holds more data than its header says.");
}

template <class Action>
auto about_tensor(const std::string& name, Action&& action) {
  try {
    return action();
  } catch (Error& error) {
    error.add_context("tensor " + excerpt(name) + ": ");
    throw;
  }
}

}  // namespace

SafetensorsFile::SafetensorsFile(ByteRange bytes, std::string origin)
    : bytes_(std::move(bytes)), origin_(std::move(origin)) {
  located({origin_}, [&] { read_header(); });
}

void SafetensorsFile::read_header() {
  std::string start(std::min<uint64_t>(bytes_.size, 32), '\0');
  bytes_.read(0, start.data(), start.size());
  require(!start.empty(), "the file is empty.");
  require(!start.starts_with("version https://git-lfs."),
          "this is a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`.");
  require(start.size() > length_bytes && start[length_bytes] == '{', "this is not a safetensors file.");
  uint64_t length = 0;
  std::memcpy(&length, start.data(), length_bytes);
  require(length <= most_header_bytes, "its header is larger than the limit of {} MiB.", most_header_bytes >> 20);
  require(length <= bytes_.size - length_bytes, "the file is cut short: it ends before its header does.");
  std::string text(length, '\0');
  bytes_.read(length_bytes, text.data(), text.size());
  const Config header = parse_json(text, origin_);
  const uint64_t data_begin = length_bytes + length;
  for (const std::string& name : header.keys()) {
    if (name == metadata_key) continue;
    entries_[name] = about_tensor(name, [&] { return entry_of(header.at(name), data_begin, bytes_.size); });
  }
  require_tiling(entries_, data_begin, bytes_.size);
}

Tensor SafetensorsFile::read(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  return located({origin_}, [&] {
    return about_tensor(name, [&] {
      const StoredType* type = stored_type(entry.dtype);
      require(type != nullptr, "its type is {}, but lamina reads F32, F16, BF16, F64, integers and BOOL.",
              excerpt(entry.dtype));
      TensorBytes source(bytes_, entry.begin, entry.end);
      if (type->name == "BF16") return read_bfloat16(source, entry.shape);
      return read_elements(source, {entry.shape, {type->kind, type->bytes}}, std::nullopt);
    });
  });
}

void write_safetensors(AtomicFile& file, const std::map<std::string, Tensor>& tensors) {
  // Transformers wants to be told that the layouts are PyTorch's.
  Config header = Config::map({{metadata_key, Config::map({{"format", "pt"}})}});
  int64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    Config shape = Config::list();
    for (const Dim length : tensor.shape()) shape.push_back(length.code());
    const int64_t begin = end;
    end += int64_t{tensor.shape().elements()} * int64_t{sizeof(float)};
    header.set(name, Config::map({{"dtype", "F32"}, {"shape", shape}, {"data_offsets", Config::list({begin, end})}}));
  }
  std::string text = to_json(header);
  // Spaces align the data, for readers that map the file.
  text.append((length_bytes - text.size() % length_bytes) % length_bytes, ' ');
  const auto length = std::bit_cast<std::array<char, length_bytes>>(uint64_t{text.size()});
  file.write({length.data(), length.size()});
  file.write(text);
  const auto write_floats = [&](std::span<const float> values) {
    file.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  };
  for (const auto& [name, tensor] : tensors)
    tensor.dtype() == DType::float32 ? write_floats(tensor.values<float>()) : write_floats(tensor.to_vector<float>());
}

}  // namespace lamina::io
