#include "hub/settings.h"

#include <lamina/graph/error.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "containers/input.h"
#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// The value of the first of these variables that is not empty.
std::string first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_switched_on(std::initializer_list<const char*> names) {
  return is_one_of(lower_case(first_set(names)), {"1", "on", "yes", "true"});
}

fs::path home_folder() {
  if (const std::string home = first_set({"HOME"}); !home.empty()) return home;
  const passwd* user = ::getpwuid(::getuid());
  require(user != nullptr, "there is no home folder for the cache of downloads. Set HF_HOME.");
  return user->pw_dir;
}

/// A Dockerfile or a unit file leaves `~` as it is.
fs::path expanded(const std::string& path) {
  if (path == "~") return home_folder();
  return path.starts_with("~/") ? home_folder() / path.substr(2) : fs::path(path);
}

fs::path hub_home() {
  if (const std::string chosen = first_set({"HF_HOME"}); !chosen.empty()) return expanded(chosen);
  const std::string caches = first_set({"XDG_CACHE_HOME"});
  return expanded(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

std::string stored_token() {
  const std::string chosen = first_set({"HF_TOKEN_PATH"});
  const fs::path path = chosen.empty() ? hub_home() / "token" : expanded(chosen);
  // Where several users share HF_HOME, the token is readable only to its owner.
  if (::access(path.c_str(), R_OK) != 0) return "";
  return located({path.string()}, [&] { return read_text(path, size_t{1} << 20); });
}

std::string chosen_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token(trimmed(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (token.empty()) token = stored_token();
  // A line break would end the header that holds the token.
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

long seconds_in(const char* name) {
  constexpr int64_t usual = 10, day = 86'400;
  const std::string text = first_set({name});
  if (text.empty()) return usual;
  int64_t seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || *end != '\0' || seconds < 0)
    refuse_at({name}, "expected a whole number of seconds, but found {}.", excerpt(text));
  return seconds == 0 ? usual : std::min(seconds, day);
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const std::string cache = first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  std::string endpoint = first_set({"HF_ENDPOINT"});
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return {.cache = fs::absolute(cache.empty() ? hub_home() / "hub" : expanded(cache)),
          .endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .token = chosen_token(),
          .ca_file = first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .ca_folder = first_set({"SSL_CERT_DIR"}),
          .answer_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT"),
          .stall_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT"),
          .is_offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .hides_progress = is_switched_on({"HF_HUB_DISABLE_PROGRESS_BARS"})};
}

}  // namespace lamina::io
