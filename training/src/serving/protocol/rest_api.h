#pragma once

// TensorFlow Serving's REST protocol, for one model of one version.

#include "serving/http/http_server.h"
#include "serving/protocol/signatures.h"

namespace lamina::detail {

class RestApi {
 public:
  RestApi(const Model& model, const ServerOptions& options);

  /// It is an HttpHandler.
  std::string answer(const HttpRequest& request, Allowance& allowance);

 private:
  /// What follows the model's name and version in a path.
  std::string_view resource_in(std::string_view path) const;
  std::string predict(const HttpRequest& request, Allowance& allowance);
  /// Nothing for JSON.
  std::optional<RawContent> kind_of(const HttpContent& content) const;
  void read_json(std::string_view json, Allowance& allowance, EncodedRequest& encoded, AnswerForm& form) const;

  std::string name_;
  int most_in_progress_;
  std::atomic<int> in_progress_ = 0;
  Batcher batcher_;
  RequestEncoder encoder_;
  Signatures signatures_;
  std::string metadata_;
};

}  // namespace lamina::detail
