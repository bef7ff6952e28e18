#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lamina::io {

/// A file's bytes as UTF-8, without a byte order mark. They are UTF-8, or what their mark says, or else
/// Windows-1252. Refuses what is no text, and UTF-8 with a broken character.
std::string decoded_text(std::string bytes);
/// The same of a file, gzipped or not, that holds at most `most_bytes`.
std::string read_decoded(const std::filesystem::path& path, size_t most_bytes);

/// Without the spaces around it, no-break ones too.
std::string_view trimmed(std::string_view text);
/// Unicode's composed form (NFC). macOS writes "é" as two characters, and other systems as one.
std::string composed(std::string_view text);
/// Equal for names that differ only in letter case, spaces and underscores.
std::string folded(std::string_view name);
/// In quotes, on one line and cut short, for a message.
std::string excerpt(std::string_view text);

}  // namespace lamina::io
