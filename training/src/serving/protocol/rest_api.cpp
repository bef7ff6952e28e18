#include "serving/protocol/rest_api.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <utility>

namespace lamina::detail {
namespace {

bool take_start(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find_first_of("/:"));
  path.remove_prefix(segment.size());
  return segment;
}

std::string_view after_spaces(std::string_view text) {
  take_start(text, "\xEF\xBB\xBF");
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Browsers send JSON as text/plain unless they are told otherwise. Only the keys at the top are read, so that a
/// request with a mistake in it is refused, and not scored as a text.
bool looks_like_request(std::string_view text) {
  text = after_spaces(text);
  if (!take_start(text, "{")) return false;
  int64_t depth = 1;
  for (size_t i = 0; i < text.size() && depth > 0; ++i) {
    if (text[i] == '{' || text[i] == '[') ++depth;
    if (text[i] == '}' || text[i] == ']') --depth;
    if (text[i] != '"') continue;
    const size_t first = ++i;
    while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
    if (i >= text.size()) return false;
    const bool is_key = depth == 1 && after_spaces(text.substr(i + 1)).starts_with(':');
    if (is_key && io::is_one_of(text.substr(first, i - first), {"instances", "inputs", "signature_name"})) return true;
  }
  return false;
}

bool is_type_of_table(const std::string& type) {
  return io::is_one_of(type, {"text/csv", "application/csv", "text/tab-separated-values"});
}

/// An instance lists its members, and a few such lists exist at a time.
void allow_for_members(const io::JsonValue& widest, Allowance& allowance) {
  constexpr double bytes_per_member = 4 * sizeof(decltype(JsonInstance::members)::value_type);
  if (widest.is_object()) allowance.take_bytes(bytes_per_member * widest.size, "its names");
}

JsonInstances instances_in_rows(const io::JsonValue& list, Allowance& allowance) {
  require(list.is_list() && list.size > 0, "\"instances\" must be a list that is not empty, got {}.",
          list.description());
  allowance.take_rows(list.size);
  const auto width = [](const io::JsonValue* item) { return item->is_object() ? item->size : 0; };
  allow_for_members(*std::ranges::max(list.items(), {}, width), allowance);
  return {list.size, [item = list.first()]() mutable { return JsonInstance::of(*std::exchange(item, item->next())); }};
}

JsonInstances instances_in_columns(const io::JsonValue& inputs, Allowance& allowance) {
  if (inputs.is_list()) {
    require(inputs.size > 0, "\"inputs\" is empty.");
    return instances_in_rows(inputs, allowance);
  }
  allow_for_members(inputs, allowance);
  JsonInstance row = JsonInstance::of(inputs);
  const auto is_list = [](const auto& member) { return member.second->is_list(); };
  // Single values are one row.
  if (std::ranges::none_of(row.members, is_list)) return {1, [row = std::move(row)] { return row; }};
  const auto [first_name, first] = *std::ranges::find_if(row.members, is_list);
  require(first->size > 0, "{} is empty.", io::excerpt(first_name));
  allowance.take_rows(first->size);
  for (auto& [name, column] : row.members) {
    require(column->is_list() && column->size == first->size, "{} has {} rows, but {} is {}.", io::excerpt(first_name),
            first->size, io::excerpt(name), column->description());
    column = column->first();
  }
  return {first->size, [row = std::move(row)]() mutable {
            JsonInstance instance = row;
            for (auto& member : row.members) member.second = member.second->next();
            return instance;
          }};
}

}  // namespace

RestApi::RestApi(const Model& model, const ServerOptions& options)
    : name_(options.name),
      most_in_progress_(options.max_queue),
      batcher_(model, options.batch_size),
      encoder_(model),
      signatures_(model),
      metadata_(signatures_.metadata(name_, encoder_.fields())) {}

std::string_view RestApi::resource_in(std::string_view path) const {
  if (!take_start(path, "/v1/models/"))
    refuse_with(HttpStatus::not_found, "there is nothing at {}. The model is at /v1/models/{}.", io::excerpt(path),
                name_);
  if (const std::string_view name = take_segment(path); name != name_)
    refuse_with(HttpStatus::not_found, "there is no model {}. This server has '{}'.", io::excerpt(name), name_);
  require(!path.starts_with("/labels/"), "the model's version has no label. Leave it out, or ask for /versions/{}.",
          served_version);
  if (!take_start(path, "/versions/")) return path;
  if (const std::string_view version = take_segment(path); version != served_version) {
    refuse_with(HttpStatus::not_found, "the model has no version {}. Its only one is {}.", io::excerpt(version),
                served_version);
  }
  return path;
}

std::string RestApi::answer(const HttpRequest& request, Allowance& allowance) {
  const std::string_view resource = resource_in(request.path);
  if (request.method == "POST" && resource == ":predict") return predict(request, allowance);
  require(resource != ":classify" && resource != ":regress", "the model has no {}. Use :predict.", resource);
  require((request.method == "GET" || request.method == "HEAD") && (resource.empty() || resource == "/metadata"),
          "{} {} is no request of the protocol. Use GET for the status and for /metadata, and POST for :predict.",
          request.method, io::excerpt(request.path));
  if (!resource.empty()) return metadata_;
  return format_text(R"({{"model_version_status": [{{"version": "{}", "state": "AVAILABLE", )"
                     R"("status": {{"error_code": "OK", "error_message": ""}}}}]}})"
                     "\n",
                     served_version);
}

std::optional<RawContent> RestApi::kind_of(const HttpContent& content) const {
  const std::string& type = content.type;
  const auto taken = [&](RawContent kind, const char* noun) {
    require(encoder_.takes(kind),
            "the body is {}, by its Content-Type, which does not give this model's inputs. Send JSON.", noun);
    return kind;
  };
  if (is_type_of_table(type)) return taken(RawContent::table, "a table");
  if (type.starts_with("image/")) return taken(RawContent::picture, "a picture");
  if (type == "text/plain" && encoder_.takes(RawContent::text) && !looks_like_request(content.bytes))
    return RawContent::text;
  // `curl -d` and many other clients do not say what they send. Any bytes would pass for a text, so that needs its
  // type.
  const std::string_view start = after_spaces(content.bytes);
  if (type.ends_with("json") || start.empty() || start[0] == '{' || start[0] == '[') return {};
  if (encoder_.takes(RawContent::picture)) return RawContent::picture;
  const bool has_lines = start.find_first_of("\r\n") != start.npos;
  if (has_lines && encoder_.takes(RawContent::table)) return RawContent::table;
  require(!encoder_.takes(RawContent::text),
          "this is not valid JSON. A text needs the Content-Type text/plain, and a table text/csv.");
  return {};
}

void RestApi::read_json(std::string_view json, Allowance& allowance, EncodedRequest& encoded, AnswerForm& form) const {
  require(!after_spaces(json).empty(), "the body is empty.");
  allowance.take_bytes(static_cast<double>(io::JsonTree::bytes_for(json)), "its JSON");
  const io::JsonTree tree(json);
  require(tree.root().is_object(), R"(the body must be an object such as {{"instances": [...]}}, got {}.)",
          tree.root().description());
  const io::JsonValue* values = nullptr;
  // TensorFlow Serving passes over other keys, and some of its clients send them.
  for (const auto& [key, value] : tree.root().members()) {
    if (key == "signature_name") {
      require(value->is_text(), "\"signature_name\" must be a text, got {}.", value->description());
      form.has_labels |= signatures_.has_labels(value->text());
    } else if (key == "instances" || key == "inputs") {
      require(values == nullptr, R"(the body may have only one of "instances" and "inputs".)");
      values = value;
      form.is_columnar = key == "inputs";
    }
  }
  if (values == nullptr) refuse(R"(the body has neither "instances" nor "inputs".)");
  encoder_.add_instances((form.is_columnar ? instances_in_columns : instances_in_rows)(*values, allowance), allowance,
                         encoded);
}

std::string RestApi::predict(const HttpRequest& request, Allowance& allowance) {
  const auto leave = [](std::atomic<int>* count) { --*count; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> place(&in_progress_, leave);
  if (++in_progress_ > most_in_progress_)
    refuse_with(HttpStatus::unavailable, "the queue has its limit of {} requests. Try again later.", most_in_progress_);

  const EagerScope outside_traces;
  AnswerForm form;
  if (const auto signature = request.query.find("signature_name"); signature != request.query.end())
    form.has_labels = signatures_.has_labels(signature->second);
  require(!request.contents.empty(), "the body is empty.");
  EncodedRequest encoded;
  for (size_t i = 0; i < request.contents.size(); ++i) {
    const HttpContent& content = request.contents[i];
    std::optional<RawContent> kind;
    try {
      kind = kind_of(content);
      require(kind || request.contents.size() == 1, "a form of several parts may hold only tables, pictures or texts.");
      if (kind) {
        encoder_.add_file(*kind, content.bytes, allowance, encoded);
      } else {
        read_json(content.bytes, allowance, encoded, form);
      }
    } catch (Error& error) {
      if (kind == RawContent::table && !is_type_of_table(content.type) && encoder_.takes(RawContent::text))
        error.add_context("a text needs the Content-Type text/plain, so this was read as a table: ");
      if (request.contents.size() > 1) error.add_context(format_text("part {}: ", i + 1));
      throw;
    }
  }
  return signatures_.answer(batcher_.predict(encoded.rows, allowance), encoded, form);
}

}  // namespace lamina::detail
