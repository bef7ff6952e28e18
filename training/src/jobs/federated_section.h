#pragma once

// A config's `federated` section.

#include "federated/federation.h"

namespace lamina::detail {

using FederationPtr = std::shared_ptr<const Federation>;

class FederatedSection {
 public:
  /// None for a config without one. Refuses what else in the config does not go with it.
  static std::optional<FederatedSection> of(const Config& config, bool has_folds);

  /// Without a list, `data.train` is dealt out to the clients.
  bool lists_clients() const { return clients_.is_list(); }

  /// `load` opens and checks an item of the list.
  FederationPtr of_listed_clients(const Model& model, const std::function<Dataset(const Config& item)>& load,
                                  const FitOptions& fit) const;
  /// `data` has been checked, and has its classes' weights.
  FederationPtr of_dealt_rows(const Model& model, const Dataset& data, const FitOptions& fit) const;

 private:
  explicit FederatedSection(const Config& config);
  int client_count() const;
  FederationPtr federation(const Model& model, const federated::Averaging::ClientData& open,
                           const FitOptions& fit) const;

  const Config& config_;
  Config clients_;
  federated::AveragingOptions options_;
};

}  // namespace lamina::detail
