#include "hub/hub_client.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "hub/names.h"
#include "text/text.h"

namespace lamina::io {
namespace {

constexpr int most_redirects = 10, most_attempts = 5;
constexpr uint64_t longest_wait_seconds = 60;
constexpr auto commit_header = "x-repo-commit";

std::optional<uint64_t> seconds_to_wait(const HttpResponse& response) {
  if (const std::optional<uint64_t> seconds = response.number("retry-after")) return seconds;
  // The hub's own form is `"resolvers";r=0;t=55`, and it comes with other answers too.
  return response.status == 429 ? response.number("ratelimit", "t=") : std::nullopt;
}

/// The storage host's ETag is not the file's hash, so what the hub says with its redirect counts.
bool describes_file(const HttpResponse& redirect, const std::string& origin) {
  return redirect.headers.contains(commit_header) &&
         (redirect.headers.contains("x-linked-etag") ||
          (redirect.headers.contains("etag") && origin_of(redirect.redirect) != origin));
}

std::string etag_in(const HttpResponse& response) {
  std::string etag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// Without a dot, it cannot be the name of another blob's lock or unfinished file either.
bool is_blob_name(const std::string& etag) {
  return etag.size() <= 128 && stays_inside(etag) && etag.find_first_of("/.") == std::string::npos;
}

std::string status_text(const HttpResponse& response) {
  const std::string message = response.header("x-error-message");
  return format_text("HTTP {}{}", response.status, message.empty() ? "" : ", " + excerpt(message));
}

/// A server that cannot resume sends the whole file.
uint64_t first_offset_in(const HttpResponse& response, uint64_t asked) {
  if (response.status != 206) return 0;
  const std::optional<uint64_t> offset = response.number("content-range", "bytes ");
  if (!offset || *offset > asked) throw Error("the server sent another part of the file than was asked for.");
  return *offset;
}

}  // namespace

HubClient::HubClient(const HubSettings& settings, std::string repository)
    : settings_(settings), repository_(std::move(repository)), origin_(origin_of(settings.endpoint)), http_(settings) {
  if (origin_.empty()) refuse_at({"HF_ENDPOINT"}, "expected a URL that begins with https:// or http://.");
}

std::string HubClient::url_of(const std::string& revision, const std::string& name) const {
  std::string url = format_text("{}/{}/resolve/{}", settings_.endpoint, repository_, percent_encoded(revision));
  for (const std::filesystem::path& part : std::filesystem::path(name)) url += "/" + percent_encoded(part.native());
  return url;
}

HttpResponse HubClient::send(HttpRequest request) {
  std::string commit;
  asked_ = origin_;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    request.token = asked_ == origin_ ? settings_.token : "";
    HttpResponse response = http_.send(request);
    has_had_answer_ = has_had_answer_ || response.status != 0;
    if (!commit.empty()) response.headers.emplace(commit_header, commit);
    if (response.redirect.empty() || (!request.receive && describes_file(response, asked_))) return response;
    const std::string next = origin_of(response.redirect);
    if (next.empty() || (asked_.starts_with("https:") && !next.starts_with("https:")))
      throw Error(format_text("{} redirects to an address that is not one of HTTPS.", asked_));
    commit = response.header(commit_header);
    request.url = response.redirect;
    asked_ = next;
  }
  throw Error(format_text("{} redirects more than {} times.", origin_, most_redirects));
}

bool HubClient::waits_to_retry(const HttpResponse& response, int failures, DownloadProgress& progress) const {
  using enum HttpResponse::Failure;
  const long status = response.status;
  const bool is_busy = status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
  // A machine without a network should say so at once.
  const bool may_pass = response.failure == interrupted || (response.failure == unreachable && has_had_answer_) ||
                        (response.failure == none && is_busy);
  const std::optional<uint64_t> asked = seconds_to_wait(response);
  if (!may_pass || failures >= most_attempts || asked > longest_wait_seconds) return false;
  const std::chrono::milliseconds wait(asked ? *asked * 1000 : failures == 0 ? 0 : 250 << failures);
  progress.note(format_text("{}. Trying again in {} s.",
                            response.failure == none ? status_text(response) : response.cause,
                            std::chrono::duration<double>(wait).count()));
  std::this_thread::sleep_for(wait);
  return true;
}

void HubClient::fail(const HttpResponse& response) const {
  if (response.failure != HttpResponse::Failure::none)
    throw Error(format_text("the connection to {} failed: {}.", asked_, response.cause));
  const std::string code = response.header("x-error-code"), status = status_text(response);
  if (code == "RevisionNotFound") throw NotFoundError(format_text("the model has no such revision on {}.", asked_));
  const bool is_denied = response.status == 401 || response.status == 403 || code == "RepoNotFound";
  if (is_denied && asked_ == origin_) {
    const char* remedy =
        settings_.token.empty() ? "set HF_TOKEN to a token that may read it" : "check that your token may read it";
    if (code == "GatedRepo") refuse("this model is gated. Accept its terms on its page at {}, and {}.", asked_, remedy);
    refuse("{} has no such model, or denies access to it ({}). Check the name. If the model is private, {}.", asked_,
           status, remedy);
  }
  if (response.status == 429) {
    const std::optional<uint64_t> seconds = seconds_to_wait(response);
    throw Error(format_text("{} has had too many requests (HTTP 429). Try again {}{}.", asked_,
                            seconds > 0 ? format_text("in {} s", *seconds) : "later",
                            settings_.token.empty() ? ", or set HF_TOKEN for a higher limit" : ""));
  }
  throw Error(format_text("{} answered with {}.", asked_, status));
}

RemoteFile HubClient::describe(const std::string& revision, const std::string& name, bool retries,
                               DownloadProgress& progress) {
  HttpResponse response;
  for (int attempts = 1;; ++attempts) {
    response = send({url_of(revision, name)});
    if (!retries || !waits_to_retry(response, attempts, progress)) break;
  }
  RemoteFile file{.commit = response.header(commit_header)};
  const std::string code = response.header("x-error-code");
  if (response.status == 404 && (code.empty() || code == "EntryNotFound")) {
    file.state = !code.empty() && is_sha1(file.commit) ? RemoteFile::State::absent : RemoteFile::State::not_found;
    return file;
  }
  if (!response.is_success() && response.redirect.empty()) fail(response);
  file.etag = etag_in(response);
  file.size = response.number(response.is_success() ? "content-length" : "x-linked-size");
  if (!is_sha1(file.commit) || !is_blob_name(file.etag)) {
    throw Error(
        format_text("{} does not answer as the hub does: it gives no valid {}. Check HF_ENDPOINT and any proxy.",
                    asked_, is_sha1(file.commit) ? "ETag" : "X-Repo-Commit"));
  }
  if (is_sha1(revision) && file.commit != revision)
    throw Error(format_text("{} answers with the commit {}, not with {}.", asked_, file.commit, revision));
  return file;
}

void HubClient::complete(PartialBlob& partial, const std::string& url, std::optional<uint64_t> size,
                         DownloadProgress& progress) {
  for (int failures = 0; !size || partial.size() < *size;) {
    const uint64_t before = partial.size();
    std::optional<uint64_t> offset;
    const auto receive = [&](const HttpResponse& response, std::string_view bytes) {
      if (!offset) offset = first_offset_in(response, before);
      if (!size)
        size = response.status == 206 ? response.number("content-range", "/") : response.number("content-length");
      if (size && *offset + bytes.size() > *size)
        throw Error(format_text("{} sends more than the {} bytes that the file should have.", asked_, *size));
      partial.write(*offset, bytes);
      *offset += bytes.size();
      progress.show(*offset, size);
    };
    HttpResponse response = send({.url = url, .first_byte = before, .receive = receive});
    // 416: there are no more bytes. The hash tells whether those before are right.
    if (response.status == 416 && before > 0) return;
    if (response.is_success() && !size) return;
    if (size && partial.size() >= *size) return;
    if (response.is_success()) {
      response.failure = HttpResponse::Failure::interrupted;
      response.cause = format_text("it ended after {} of {} bytes", partial.size(), size.value_or(0));
    }
    // Only attempts that bring nothing count, so a large file arrives over a line that keeps breaking.
    failures = partial.size() > before ? 0 : failures + 1;
    if (!waits_to_retry(response, failures, progress)) fail(response);
  }
}

void HubClient::download(const std::string& name, const RemoteFile& file, const std::filesystem::path& blob,
                         DownloadProgress& progress) {
  const bool has_hash = is_sha1(file.etag) || is_sha256(file.etag);
  if (!has_hash) warn(format_text("{} gives no hash of {}, so only its length is checked.", origin_, name));
  // What an earlier process has left may be damaged, so a download that went on from there gets a second try.
  for (bool may_resume = true;; may_resume = false) {
    PartialBlob partial(blob);
    const bool is_resumed = may_resume && partial.size() > 0;
    complete(partial, url_of(file.commit, name), file.size, progress);
    if (has_hash ? partial.has_hash(file.etag) : !is_resumed && partial.size() == file.size.value_or(partial.size()))
      return partial.commit();
    partial.discard();
    if (!is_resumed)
      throw Error(format_text("what {} sent does not have the file's checksum, and was not kept. Try again.", asked_));
  }
}

}  // namespace lamina::io
