#include <lamina/graph/error.h>
#include <unicode/ucnv.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <memory>

#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// ICU counts in int32.
constexpr size_t longest_text = size_t{1} << 30;

bool is_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

bool is_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

std::string to_utf8(std::string_view bytes, const char* charset) {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UConverter, void (*)(UConverter*)> converter(ucnv_open(charset, &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  const auto convert = [&](char* target, int32_t capacity) {
    return ucnv_toAlgorithmic(UCNV_UTF8, converter.get(), target, capacity, bytes.data(),
                              static_cast<int32_t>(bytes.size()), &status);
  };
  require(bytes.size() <= INT32_MAX / 3, "the file is too large for its encoding, {}. Save it as UTF-8.", charset);
  const int32_t size = convert(nullptr, 0);
  if (status == U_BUFFER_OVERFLOW_ERROR) status = U_ZERO_ERROR;
  std::string text(size, '\0');
  convert(text.data(), size);
  require(U_SUCCESS(status), "the file is damaged or cut short: it begins as {}, but does not go on so.", charset);
  return text;
}

int line_at(std::string_view text, size_t place) {
  return 1 + static_cast<int>(std::count(text.begin(), text.begin() + place, '\n'));
}

/// Windows-1252 seldom spells a character of UTF-8 by chance, and reading UTF-8 as that would garble all its accents.
void require_no_damaged_utf8(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const auto size = static_cast<int32_t>(bytes.size());
  int32_t whole = 0, broken = 0, first_broken = 0;
  for (int32_t place = 0; place < size;) {
    const int32_t start = place;
    UChar32 character = 0;
    U8_NEXT(data, place, size, character);
    if (character < 0 && broken++ == 0) first_broken = start;
    if (character >= 0x80) ++whole;
  }
  require(whole <= broken,
          "the file is in UTF-8, but line {} holds a character that is cut short or in another encoding. Mend or "
          "remove it.",
          line_at(bytes, first_broken));
}

std::string normalized(std::string_view text, const UNormalizer2* (*form)(UErrorCode*)) {
  // A character grows at most 18 times, and so a length stays an int32.
  if (text.size() > size_t{1} << 20) return std::string(text);
  UErrorCode status = U_ZERO_ERROR;
  std::u16string wide(text.size(), 0), result(18 * text.size(), 0);
  int32_t size = 0;
  u_strFromUTF8(wide.data(), static_cast<int32_t>(wide.size()), &size, text.data(), static_cast<int32_t>(text.size()),
                &status);
  size =
      unorm2_normalize(form(&status), wide.data(), size, result.data(), static_cast<int32_t>(result.size()), &status);
  std::string narrow(3 * static_cast<size_t>(size), '\0');
  u_strToUTF8(narrow.data(), static_cast<int32_t>(narrow.size()), &size, result.data(), size, &status);
  return U_SUCCESS(status) ? narrow.substr(0, size) : std::string(text);
}

}  // namespace

std::string decoded_text(std::string bytes) {
  require(bytes.size() <= longest_text, "the file is larger than the limit of {} MiB.", longest_text >> 20);
  require(!bytes.starts_with("PK\x03\x04") && !bytes.starts_with("\xD0\xCF\x11\xE0"),
          "this is a workbook or an archive, not text. Save a table as CSV.");
  UErrorCode status = U_ZERO_ERROR;
  const char* charset = ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()), nullptr, &status);
  if (!is_utf8(bytes)) {
    if (charset == nullptr && bytes.find('\0') == std::string::npos) require_no_damaged_utf8(bytes);
    bytes = to_utf8(bytes, charset != nullptr ? charset : "windows-1252");
  }
  if (constexpr std::string_view mark = "\uFEFF"; bytes.starts_with(mark)) bytes.erase(0, mark.size());
  if (const size_t zero = bytes.find('\0'); zero != std::string::npos) {
    refuse("this is not text: line {} holds a zero byte. If it is UTF-16 without a byte order mark, save it as UTF-8.",
           line_at(bytes, zero));
  }
  return bytes;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(no_break_space)))
    text.remove_prefix(is_space(text.front()) ? 1 : 2);
  while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break_space)))
    text.remove_suffix(is_space(text.back()) ? 1 : 2);
  return text;
}

std::string composed(std::string_view text) {
  return is_ascii(text) ? std::string(text) : normalized(text, unorm2_getNFCInstance);
}

std::string folded(std::string_view name) {
  std::string result = is_ascii(name) ? std::string(name) : normalized(name, unorm2_getNFKCCasefoldInstance);
  std::erase_if(result, [](char c) { return c == ' ' || c == '_' || (c >= '\t' && c <= '\r'); });
  return lower_case(std::move(result));
}

std::string excerpt(std::string_view text) {
  size_t size = std::min<size_t>(text.size(), 60);
  while (size > 0 && size < text.size() && U8_IS_TRAIL(text[size])) --size;
  std::string shown(text.substr(0, size));
  std::replace_if(
      shown.begin(), shown.end(), [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  return "'" + shown + (size < text.size() ? "…'" : "'");
}

}  // namespace lamina::io
