// The C API's errors, and its settings for the whole process.

#include "serving/c_api/boundary.h"

#include <lamina/graph/device.h>
#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/whole_characters.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>

#include <memory>

struct lamina_error {  // NOLINT(readability-identifier-naming)
  int32_t code;
  const char* message;
  std::string storage = {};
};

namespace lamina::detail {
namespace {

/// It is never freed, so that reporting it takes no memory.
lamina_error out_of_memory_error = {LAMINA_OUT_OF_MEMORY, "there is not enough memory."};

/// A message may quote a path or a request that is not UTF-8, which other languages' strings cannot hold.
std::string valid_message(std::string bytes) { return io::take_whole_characters(bytes); }

lamina_error* new_error(int32_t code, const char* message) noexcept {
  try {
    auto error = std::make_unique<lamina_error>(lamina_error{code, nullptr, valid_message(message)});
    error->message = error->storage.c_str();
    return error.release();
  } catch (const std::bad_alloc&) {
    return &out_of_memory_error;
  }
}

}  // namespace

lamina_error* caught_error() noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return new_error(LAMINA_BAD_INPUT, error.what());
  } catch (const InterruptedError& error) {
    return new_error(LAMINA_STOPPED, error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory_error;
  } catch (const std::exception& error) {
    return new_error(LAMINA_FAILED, error.what());
  } catch (...) {
    return new_error(LAMINA_FAILED, "a callback or a plugin threw an exception of an unknown type.");
  }
}

Config parsed_options(const char* text) {
  return *not_null(text, "options") == '\0' ? Config() : parse_yaml(text, "options");
}

CTexts::CTexts(std::vector<std::string> texts) : texts_(std::move(texts)) {
  for (const std::string& text : texts_) pointers_.push_back(text.c_str());
}

}  // namespace lamina::detail

using namespace lamina;
using namespace lamina::detail;

int32_t lamina_error_code(const lamina_error* error) { return error != nullptr ? error->code : LAMINA_OK; }
const char* lamina_error_message(const lamina_error* error) { return error != nullptr ? error->message : ""; }

void lamina_error_free(lamina_error* error) {
  if (error != &out_of_memory_error) delete error;
}

const char* lamina_version() { return LAMINA_VERSION; }

lamina_error* lamina_set_device(const char* name) {
  return error_of([&] { set_device(not_null(name, "name")); });
}

lamina_error* lamina_set_thread_count(int32_t count) {
  return error_of([&] { set_thread_count(count); });
}

lamina_error* lamina_set_warning_callback(lamina_warning_callback on_warning, void* user) {
  return error_of([&] {
    if (on_warning == nullptr) return set_warning_handler(nullptr);
    set_warning_handler([=](const std::string& message) { on_warning(valid_message(message).c_str(), user); });
  });
}
