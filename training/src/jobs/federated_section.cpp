#include "jobs/federated_section.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "jobs/job_data.h"

namespace lamina::detail {
namespace {

/// Null unless the config has a value there.
const Config* given(const Config& config, const char* section, const char* key) {
  const Config* parent = config.find(section);
  const Config* value = parent != nullptr && parent->is_map() ? parent->find(key) : nullptr;
  return value != nullptr && !value->is_null() ? value : nullptr;
}

void refuse_fit_options(const Config& config) {
  const auto refuse_given = [&](const char* key, const char* advice) {
    if (const Config* value = given(config, "fit", key); value != nullptr && *value != Config(false))
      refuse_at(value->where(), "fit.{} does not go with 'federated'. {}", key, advice);
  };
  refuse_given("epochs", "Give that 'rounds' and 'local_epochs'.");
  refuse_given("steps_per_epoch", "A client trains on all its rows.");
  refuse_given("sync_batch_norm", "Each client trains by itself.");
}

void refuse_pooled_rows(const Config& config, bool has_folds) {
  constexpr auto refusal = "{} does not go with a list of clients, whose rows stay with them.{}";
  if (const Config* train = given(config, "data", "train"))
    refuse_at(train->where(), refusal, "data.train", " To deal it out, give 'clients' as a number.");
  if (const Config* split = given(config, "fit", "validation_split"); split != nullptr && split->as_real() != 0)
    refuse_at(split->where(), refusal, "fit.validation_split", " Give the server data.validation.");
  if (has_folds) refuse_at({"--folds"}, refusal, "cross-validation", "");
}

void require_adapted(const Model& model) {
  const auto refuse_layer = [](const Layer& layer, const char* lack) {
    refuse(
        "{} '{}' has no {}, and cannot adapt to rows that stay with their clients. Give it its {}, or start from a "
        "saved model.",
        layer.class_name(), layer.name(), lack, lack);
  };
  for (size_t input = 0; input < model.inputs().size(); ++input) {
    const std::optional<Layer> reader = text_layer_of(model, input);
    if (reader && as_text_reader(*reader)->lacks_vocabulary()) refuse_layer(*reader, "vocabulary");
  }
  for (const AdaptableCall& call : adaptable_calls(model)) {
    if (as_adaptable(call.layer)->lacks_statistics())
      refuse_layer(call.layer, call.layer.traits().is_lookup ? "vocabulary" : "statistics");
  }
}

/// The clients share one source, whose checksum takes a pass over all rows.
Dataset with_identity_kept(const Dataset& data) {
  DatasetState state = data.state();
  state.identity = [compute = std::move(state.identity), known = std::make_shared<Config>()] {
    if (known->is_null()) *known = compute();
    return *known;
  };
  return Dataset(std::move(state));
}

}  // namespace

std::optional<FederatedSection> FederatedSection::of(const Config& config, bool has_folds) {
  const Config* section = config.find("federated");
  if (section == nullptr || section->is_null()) return {};
  FederatedSection found(config);
  refuse_fit_options(config);
  if (found.lists_clients()) refuse_pooled_rows(config, has_folds);
  return found;
}

FederatedSection::FederatedSection(const Config& config) : config_(config) {
  Config section = config.at("federated");
  if (!section.is_map())
    refuse_at(section.where(), "'federated' is a map with 'rounds' and 'clients'; got {}.", section);
  std::vector<std::string> keys = write_options(options_).keys();
  keys.emplace_back("clients");
  section.allow_only(keys, "federated");
  clients_ = section.take("clients");
  if (clients_.is_null()) refuse_at(section.where(), "federated needs 'clients'.");
  const bool is_number = clients_.is_number() && clients_.as_integer() > 0 && clients_.as_integer() <= INT32_MAX;
  if (!is_number && (!lists_clients() || clients_.items().empty())) {
    refuse_at(clients_.where(),
              "'clients' is a list with each client's data, or the number that data.train is dealt out to; got {}.",
              clients_);
  }
  options_ = read_options<federated::AveragingOptions>(section, "federated");
  if (const Config* count = section.find("clients_per_round"))
    located(count->where(), [&] { require_enough_clients(client_count(), options_); });
}

int FederatedSection::client_count() const {
  return static_cast<int>(lists_clients() ? std::ssize(clients_.items()) : clients_.as_integer());
}

FederationPtr FederatedSection::of_listed_clients(const Model& model, const std::function<Dataset(const Config&)>& load,
                                                  const FitOptions& fit) const {
  const Config& model_section = config_.at("model");
  if (!model.built())
    refuse_at(model_section.where(), "with a list of clients, the model needs its 'input': the server sees no rows.");
  located(model_section.where(), [&] { require_adapted(model); });
  const auto source = std::ranges::find_if(clients_.items(), is_source);
  if (source != clients_.items().end() && !encoding_of(model)) {
    refuse_at(source->where(),
              "a client's 'csv', 'texts' or 'images' needs a saved model that was trained on such data, so that all "
              "clients encode their columns and classes alike. Name one as `model: FILE`, or give the clients arrays.");
  }
  return federation(
      model, [&](int client) { return load(clients_.items()[client]); }, fit);
}

FederationPtr FederatedSection::of_dealt_rows(const Model& model, const Dataset& data, const FitOptions& fit) const {
  const int count = client_count();
  if (count > data.rows())
    refuse_at(clients_.where(), "{} training rows cannot be dealt out to {} clients.", data.rows(), count);
  const Dataset all = with_identity_kept(data);
  const auto share_of = [&](int client) {
    Ints rows;
    for (int64_t row = client; row < all.rows(); row += count) rows.push_back(row);
    return all.select(rows);
  };
  return federation(model, share_of, fit);
}

FederationPtr FederatedSection::federation(const Model& model, const federated::Averaging::ClientData& open,
                                           const FitOptions& fit) const {
  const Config* optimizer = given(config_, "compile", "optimizer");
  located((optimizer != nullptr ? *optimizer : config_.at("model")).where(),
          [&] { require_stateless_optimizer(model); });
  return located(clients_.where(), [&] {
    return std::make_shared<const Federation>(
        model, std::make_shared<const ClientStates>(model, client_count(), options_), open, options_, fit);
  });
}

}  // namespace lamina::detail
