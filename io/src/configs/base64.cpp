#include "configs/base64.h"

#include <lamina/graph/error.h>
#include <openssl/evp.h>

namespace lamina::io {

std::string decode_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("=\r\n") + 1);
  std::string plain;
  plain.reserve(text.size() + 3);
  for (const char c : text) {
    if (c != '\r' && c != '\n') plain += c == '-' ? '+' : (c == '_' ? '/' : c);
  }
  const size_t size = plain.size() * 3 / 4;
  // OpenSSL takes '=' anywhere, and passes over spaces at the ends.
  const bool may_be_valid = plain.size() % 4 != 1 && plain.size() < INT32_MAX - 3 && plain.find('=') == plain.npos;
  plain.resize((plain.size() + 3) / 4 * 4, 'A');
  std::string bytes(plain.size() / 4 * 3, '\0');
  require(may_be_valid && EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                          reinterpret_cast<const unsigned char*>(plain.data()),
                                          static_cast<int>(plain.size())) == std::ssize(bytes),
          "this is not valid base64.");
  bytes.resize(size);
  return bytes;
}

}  // namespace lamina::io
