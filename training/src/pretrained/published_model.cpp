#include "pretrained/published_model.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/hub.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/encoding/tokenizers.h"
#include "core/model/model_state.h"
#include "pretrained/blueprint.h"
#include "pretrained/checkpoint_reader.h"
#include "pretrained/record.h"

namespace lamina::detail {
namespace {

thread_local ResumedSources* innermost_resumed = nullptr;

/// The name under which the file has this tensor. TensorFlow's names for a LayerNorm's live on in BERT's checkpoints.
std::optional<std::string> stored_name(const io::PublishedWeights& weights, const std::string& prefix,
                                       const std::string& name) {
  std::vector<std::string> spellings = {name};
  for (const auto& [ending, old] : {std::pair<std::string, std::string>(".weight", ".gamma"), {".bias", ".beta"}}) {
    if (name.ends_with(ending)) spellings.push_back(name.substr(0, name.size() - ending.size()) + old);
  }
  for (const std::string& spelling : spellings) {
    if (weights.has(prefix + spelling)) return prefix + spelling;
    if (weights.has(spelling)) return spelling;
  }
  return {};
}

/// Where the two differ, Transformers 4 uses the one for both, and Transformers 5 unties them.
void require_tied(const io::PublishedFiles& files, const io::PublishedWeights& weights, const Binding& binding,
                  const Tensor& value) {
  if (binding.tied_name.empty() || !weights.has(binding.tied_name)) return;
  const Tensor twin = weights.read(binding.tied_name);
  if (twin.shape() == value.shape() && twin.to_vector<float>() == value.to_vector<float>()) return;
  refuse_at({files.source()},
            "its config.json ties '{}' to '{}', but their values differ. To use both, set 'tie_word_embeddings' to "
            "false there.",
            binding.tied_name, binding.name);
}

void load_values(const io::PublishedFiles& files, const Assembly& net, const Family& family, Pretrained& record) {
  std::map<std::string, io::PublishedWeights> by_folder;
  std::vector<std::string> names;
  // All names and shapes are checked before the first tensor is read.
  for (const Binding& binding : net.bindings) {
    const io::PublishedWeights& weights = by_folder.try_emplace(binding.folder, files, binding.folder).first->second;
    std::optional<std::string> name = stored_name(weights, binding.is_in_base ? family.prefix : "", binding.name);
    if (!name && weights.has(binding.tied_name)) name = binding.tied_name;
    if (!name) {
      refuse_at({files.source()}, "its weights lack the tensor '{}{}', which its config.json calls for.",
                binding.folder, binding.name);
    }
    if (weights.shape(*name) != binding.layout.shape) {
      refuse_at({files.source()}, "its tensor '{}{}' has the shape {}, but its config.json calls for {}.",
                binding.folder, *name, weights.shape(*name), binding.layout.shape);
    }
    names.push_back(*name);
  }
  const EagerScope outside_traces;
  Tensor stored;
  for (size_t i = 0; i < names.size(); ++i) {
    const Binding& binding = net.bindings[i];
    const Variable weight = binding.layer.weights().at(binding.index);
    const StoredLayout& layout = binding.layout;
    if (layout.part == 0) stored = by_folder.at(binding.folder).read(names[i]);
    Tensor value = layout.part + 1 == layout.parts ? std::exchange(stored, {}) : stored;
    if (!is_floating(value.dtype()))
      refuse_at({files.source()}, "its tensor '{}' holds whole numbers, and only floats are supported.", names[i]);
    if (names[i] != binding.tied_name) require_tied(files, by_folder.at(binding.folder), binding, value);
    if (layout.parts > 1) {
      const int64_t length = int64_t{layout.shape.back()} / layout.parts;
      value = ops::slice(value, {value.rank() - 1, layout.part * length, (layout.part + 1) * length});
    }
    if (!layout.order.empty()) value = ops::transpose(value, layout.order);
    weight.assign(ops::reshape(value, weight.shape()));
  }
  for (const std::string& name : net.kept_names) {
    const io::PublishedWeights& weights = by_folder.at("");
    if (const auto found = stored_name(weights, family.prefix, name)) record.kept[name] = weights.read(*found);
  }
}

/// A weight that a family forgot to name would keep a value that is no checkpoint's.
void require_all_bound(const Assembly& net, const Model& model) {
  if (net.bindings.size() != model.weights().size())
    throw Error(format_text("the family names {} of its {} weights.", net.bindings.size(), model.weights().size()));
}

Model finished(const Blueprint& blueprint, const PretrainedPtr& record, bool with_compile) {
  for (const LayerVariables& each : variables_by_path(blueprint.model)) {
    heritage_of(each.layer).pretrained = record;
    heritage_of(each.layer).is_loaded = true;
  }
  if (with_compile && blueprint.task) blueprint.model.compile(scoring_of(*blueprint.task));
  return blueprint.model;
}

/// A model file holds no absolute path.
std::string recorded_source(const std::string& source) {
  if (io::is_hub_name(source)) return source;
  return (std::filesystem::absolute(source) / "").lexically_normal().parent_path().filename().string();
}

/// Where the files that describe a model come from: a resumed run's record, or else the hub or a folder.
struct Description {
  Assembly net;
  PretrainedPtr resumed = {};
  std::optional<io::PublishedFiles> files = {};
};

Description resumed_description(const io::ModelFile& checkpoint, const std::string& source) {
  const std::vector<PretrainedPtr> records = pretrained_in(checkpoint);
  std::vector<std::string> known;
  for (size_t i = 0; i < records.size(); ++i) {
    const std::string& own = known.emplace_back(records[i]->source);
    if (source != own && source != format_text("{}@{}", own.substr(0, own.find('@')), records[i]->revision)) continue;
    SharedTokenizer tokenizer;
    for (const std::string& path : paths_of_pretrained(checkpoint, i)) {
      if (tokenizer == nullptr) tokenizer = tokenizer_in(checkpoint, path);
    }
    return {Assembly(source, recorded_files(records[i]->files, tokenizer)), records[i]};
  }
  refuse_at({source}, "the run began with {}, so it cannot go on with this model. Give another --output.",
            known.empty() ? "no pretrained model" : format_text("{}", known));
}

Description description_of(const std::string& source) {
  if (const io::ModelFile* checkpoint = io::is_hub_name(source) ? ResumedSources::checkpoint() : nullptr)
    return resumed_description(*checkpoint, source);
  const io::PublishedFiles files(source);
  return {Assembly(source, checkpoint_reader(files)), nullptr, files};
}

}  // namespace

Model published_model(const std::string& source, bool with_compile, const std::vector<int>& picture_size) {
  auto [net, resumed, files] = description_of(source);
  net.picture_size = picture_size;
  const Blueprint blueprint = assemble(net);
  if (!files) return finished(blueprint, resumed, with_compile);
  require_all_bound(net, blueprint.model);
  Pretrained record = {recorded_source(source), files->commit(), net.files};
  load_values(*files, net, blueprint.family, record);
  for (const std::string& warning : net.warnings) warn(warning);
  return finished(blueprint, std::make_shared<const Pretrained>(std::move(record)), with_compile);
}

std::optional<Encoding> published_picture_encoding(const std::string& source, const std::vector<int>& picture_size) {
  Assembly net = description_of(source).net;
  const Family family = family_of(net.config());
  if (!family.takes_pictures) return {};
  net.picture_size = picture_size;
  const PlaceholderScope without_values;
  located(net.config().where(), [&] { family.encoder(net); });
  return net.encoding;
}

ResumedSources::ResumedSources(std::function<std::optional<io::ModelFile>()> read)
    : read_(std::move(read)), outer_(std::exchange(innermost_resumed, this)) {}
ResumedSources::~ResumedSources() { innermost_resumed = outer_; }

const io::ModelFile* ResumedSources::checkpoint() {
  ResumedSources* scope = innermost_resumed;
  if (scope == nullptr) return nullptr;
  if (scope->read_) scope->checkpoint_ = std::exchange(scope->read_, nullptr)();
  if (!scope->checkpoint_) return nullptr;
  scope->checkpoint_->weights.clear();
  return &*scope->checkpoint_;
}

}  // namespace lamina::detail
