#pragma once

// The one binary form of tensors and configs: between ranks, and in executors' bytes, whose version 1 it must keep
// reading (docs/internals/formats.md). Numbers are unsigned LEB128, and a tensor's values are its own little-endian
// bytes.

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

namespace lamina::detail {

class Encoder {
 public:
  void raw(std::string_view bytes);
  /// Writes an integer or an enum.
  template <class Number>
  void number(Number value) {
    write_number(static_cast<uint64_t>(value));
  }
  void text(std::string_view value);
  void spec(const Spec& value);
  /// Writes a tensor, without its mask.
  void tensor(const Tensor& value);
  /// Writes a config, without its places and families.
  void config(const Config& value);

  const std::string& bytes() const { return bytes_; }
  std::string finish() && { return std::move(bytes_); }

 private:
  void write_number(uint64_t value);

  std::string bytes_;
};

/// Reads what an Encoder wrote, and refuses any other bytes with an InputError.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  uint64_t number();
  /// Reads an enum or a number from 0 to `last`.
  template <class Choice>
  Choice choice(Choice last) {
    return static_cast<Choice>(number_up_to(static_cast<uint64_t>(last)));
  }
  std::string text();
  Spec spec();
  Tensor tensor();
  Config config() { return config_at(0); }
  /// Refuses bytes that are left over.
  void finish() const;

 private:
  std::string_view take(uint64_t size);
  uint64_t number_up_to(uint64_t last);
  Config config_at(int depth);

  std::string_view rest_;
};

std::string encoded(const Config& config);
Config decoded_config(std::string_view bytes);
std::string encoded(const Tensors& tensors);
Tensors decoded_tensors(std::string_view bytes);

/// The tensor with these values. Refuses bytes of another length, and a bool that is neither 0 nor 1.
Tensor checked_tensor(const Spec& spec, std::string_view bytes);

}  // namespace lamina::detail
