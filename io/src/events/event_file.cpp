// TFRecord's framing around Event messages. Field numbers are from TensorBoard's event.proto, summary.proto,
// histogram.proto and tensor.proto.

#include "events/event_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "configs/json.h"
#include "containers/plain_file.h"
#include "keras/config/config.h"

namespace lamina::io {
namespace {

using Message = protozero::pbf_writer;

/// CRC-32C, masked as TFRecord wants it. zlib's CRC has another polynomial.
uint32_t checksum_of(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders = {};
    for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
      uint32_t& remainder = remainders[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1U) ^ ((remainder & 1U) * 0x82f63b78U);
    }
    return remainders;
  }();
  uint32_t sum = UINT32_MAX;
  for (const char byte : bytes) sum = table[(sum ^ static_cast<unsigned char>(byte)) & 0xffU] ^ (sum >> 8U);
  return std::rotr(~sum, 15) + 0xa282ead8U;
}

template <class Number>
std::string little_endian(Number number) {
  std::string bytes;
  for (size_t i = 0; i < sizeof(number); ++i) bytes += static_cast<char>(number >> (8 * i));
  return bytes;
}

std::string record_of(const std::string& event) {
  const std::string length = little_endian<uint64_t>(event.size());
  return length + little_endian(checksum_of(length)) + event + little_endian(checksum_of(event));
}

template <class Fill>
std::string message_of(const Fill& fill) {
  std::string bytes;
  Message message(bytes);
  fill(message);
  return bytes;
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// 30 buckets of one width, as Keras makes them.
std::string histogram_of(std::span<const float> values) {
  double least = INFINITY, greatest = -INFINITY, count = 0, sum = 0, squares = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value), greatest = std::max(greatest, value);
    count += 1, sum += value, squares += value * value;
  }
  if (count == 0) least = greatest = 0;
  std::vector<double> counts(least < greatest ? 30 : 1), limits;
  const double width = (greatest - least) / static_cast<double>(counts.size());
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    counts[width > 0 ? std::min(static_cast<size_t>((value - least) / width), counts.size() - 1) : 0] += 1;
  }
  for (size_t i = 1; i <= counts.size(); ++i) limits.push_back(least + width * static_cast<double>(i));
  return message_of([&](Message& histogram) {
    histogram.add_double(/*min*/ 1, least);
    histogram.add_double(/*max*/ 2, greatest);
    histogram.add_double(/*num*/ 3, count);
    histogram.add_double(/*sum*/ 4, sum);
    histogram.add_double(/*sum_squares*/ 5, squares);
    histogram.add_packed_double(/*bucket_limit*/ 6, limits.begin(), limits.end());
    histogram.add_packed_double(/*bucket*/ 7, counts.begin(), counts.end());
  });
}

/// A Summary.Value. Protobuf's readers refuse a string that is not UTF-8, which the way through JSON mends.
template <class Fill>
std::string tagged(const std::string& tag, const Fill& fill) {
  const bool is_ascii = std::ranges::all_of(tag, [](unsigned char c) { return c < 0x80; });
  return message_of([&](Message& value) {
    value.add_string(/*tag*/ 1, is_ascii ? tag : parse_json(to_json(tag), "tag").as_text());
    fill(value);
  });
}

/// Returns errno, or 0. Whatever followed `offset` in the file goes.
int write_from(const std::filesystem::path& path, off_t offset, std::string_view bytes) {
  const int file = above_standard_streams(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file < 0) return errno;
  int error = ::ftruncate(file, offset) == 0 ? 0 : errno;
  for (size_t done = 0; done < bytes.size() && error == 0;) {
    const ssize_t count = ::pwrite(file, bytes.data() + done, bytes.size() - done, offset + static_cast<off_t>(done));
    if (count >= 0) done += static_cast<size_t>(count);
    if (count < 0 && errno != EINTR) error = errno;
  }
  return ::close(file) != 0 && error == 0 ? errno : error;
}

}  // namespace

EventFile::EventFile(std::filesystem::path path, uint64_t kept_bytes) : path_(std::move(path)), bytes_(kept_bytes) {}

void EventFile::add_summary(const std::string& value, int64_t step) {
  if (bytes_ == 0 && pending_.empty()) {
    pending_ = record_of(message_of([](Message& event) {
      event.add_double(/*wall_time*/ 1, wall_time());
      event.add_string(/*file_version*/ 3, "brain.Event:2");
    }));
  }
  pending_ += record_of(message_of([&](Message& event) {
    event.add_double(/*wall_time*/ 1, wall_time());
    event.add_int64(/*step*/ 2, step);
    Message(event, /*summary*/ 5).add_message(/*value*/ 1, value);
  }));
}

void EventFile::add_scalar(const std::string& tag, int64_t step, float value) {
  add_summary(tagged(tag, [&](Message& summary) { summary.add_float(/*simple_value*/ 2, value); }), step);
}

void EventFile::add_histogram(const std::string& tag, int64_t step, std::span<const float> values) {
  add_summary(tagged(tag, [&](Message& summary) { summary.add_message(/*histo*/ 5, histogram_of(values)); }), step);
}

void EventFile::add_keras_model(const Config& architecture, LayerClasses classes) {
  const std::string tensor = message_of([&](Message& text) {
    text.add_enum(/*dtype*/ 1, /*DT_STRING*/ 7);
    text.add_bytes(/*string_val*/ 8, to_json(to_keras_config(architecture, {}, classes).json));
  });
  const std::string metadata = message_of([](Message& message) {
    Message plugin(message, /*plugin_data*/ 1);
    plugin.add_string(/*plugin_name*/ 1, "graph_keras_model");
    plugin.add_bytes(/*content: its version*/ 2, "1");
  });
  const auto fill = [&](Message& summary) {
    summary.add_message(/*tensor*/ 8, tensor);
    summary.add_message(/*metadata*/ 9, metadata);
  };
  add_summary(tagged("keras", fill), 0);
}

void EventFile::flush() {
  if (pending_.empty()) return;
  std::error_code ignored;
  if (bytes_ == 0) std::filesystem::create_directories(path_.parent_path(), ignored);
  if (const int error = write_from(path_, static_cast<off_t>(bytes_), pending_))
    throw Error(format_text("cannot be written: {}.", std::generic_category().message(error)), {path_.string()});
  bytes_ += pending_.size();
  pending_.clear();
}

}  // namespace lamina::io
