#include "pretrained/way_back.h"

#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/hub.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/encoding/tokenizers.h"
#include "pretrained/merged_weights.h"
#include "pretrained/new_head.h"
#include "pretrained/record.h"
#include "pretrained/sentence_modules.h"
#include "pretrained/text_decoder.h"
#include "pretrained/unwritten_layers.h"

namespace lamina::detail {
namespace {

using FileContents = std::map<std::string, std::string>;

/// A model's layers, at any depth of nested models.
struct SortedLayers {
  std::map<std::string, Layer> pretrained;
  /// The others that have weights.
  std::vector<std::string> added;
  SharedTokenizer tokenizer;

  void add(const Layer& model) {
    for (const Layer& layer : model.layers()) {
      if (layer.traits().is_model) {
        // A decoder's attention may be a model, and is bound as a whole.
        if (heritage_of(layer).pretrained != nullptr && layer.name().ends_with("_attention"))
          pretrained.emplace(layer.name(), layer);
        add(layer);
      } else if (heritage_of(layer).pretrained != nullptr) {
        pretrained.emplace(layer.name(), layer);
        if (tokenizer == nullptr) tokenizer = own_tokenizer(layer);
      } else if (!layer.weights().empty()) {
        added.push_back(layer.name());
      }
    }
  }
};

void edit_json(FileContents& files, const std::string& name, const std::function<void(Config&)>& edit) {
  Config settings = files.contains(name) ? io::parse_json(files.at(name), name) : Config::map();
  edit(settings);
  files[name] = io::to_json(settings) + "\n";
}

void describe_timm_task(Config& config, const std::optional<Task>& task) {
  config.set("num_classes", task ? task->units : 0);
  for (const char* key : {"label_names", "label_descriptions"}) config.take(key);
  if (task) config.set("label_names", write_value(task->labels));
}

/// Makes config.json that of the family's class for this task, or of its base.
void describe_task(Config& config, const Family& family, const std::optional<Task>& task) {
  if (family.model_type == std::string_view("timm")) return describe_timm_task(config, task);
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type"}) config.take(key);
  const char* for_rows = family.takes_pictures ? "ForImageClassification" : "ForSequenceClassification";
  const char* for_task = task && task->is_for_each_token ? "ForTokenClassification" : for_rows;
  config.set("architectures", Config::list({format_text("{}{}", family.class_prefix, task ? for_task : "Model")}));
  if (!task) return;
  Config labels = Config::map(), ids = Config::map();
  for (size_t id = 0; id < task->labels.size(); ++id) {
    labels.set(std::to_string(id), task->labels[id]);
    ids.set(task->labels[id], id);
  }
  config.set("id2label", std::move(labels));
  config.set("label2id", std::move(ids));
  constexpr std::array problems = {"single_label_classification", "multi_label_classification", "regression"};
  config.set("problem_type", problems.at(static_cast<size_t>(task->kind)));
}

/// The checkpoint that some JSON files describe, without its values.
struct Layout {
  Layout(const std::string& source, const FileContents& files, const SharedTokenizer& tokenizer)
      : net(source, recorded_files(files, tokenizer)),
        blueprint(assemble(net)),
        is_sentence_model(embeds_sentences(net)) {}

  Assembly net;
  Blueprint blueprint;
  bool is_sentence_model;
};

using Contents = io::PublishedContents;

class WayBack {
 public:
  WayBack(const Model& model, const Pretrained& record) : model_(model), record_(record), head_(new_head_of(model)) {
    layers_.add(model);
  }

  void write(const std::string& folder, bool force) const {
    const Layout original(record_.source, record_.files, layers_.tokenizer);
    std::optional<Contents> contents = with_new_head(original);
    const bool has_new_head = contents.has_value();
    if (!contents) contents = contents_of(with_own_head(original), {});
    if (!contents) contents = contents_of(changed(original, {}, true), {});
    if (!contents) contents = contents_of(changed(original, {}, false), {});
    if (!contents)
      refuse("only a part of {} is left in this model, and Transformers has no class for that.", record_.source);
    require_same_result(model_, original.blueprint.whole, head_, has_new_head);

    std::vector<std::string> apart;
    for (size_t i = 0; head_ && !has_new_head && i < head_->products.size(); ++i) {
      const NewHead::Product& product = head_->products[i];
      apart.push_back(format_text("{} with {}", product.name, product.activation));
      contents->other_weights[head_file_name][product.name + ".weight"] = ops::transpose(product.kernel);
      contents->other_weights[head_file_name][product.name + ".bias"] = product.bias;
    }
    io::write_published_folder(folder, *contents, force);
    if (head_ && !has_new_head) {
      warn(
          format_text("{}: no class of Transformers has this model's head, so the model there ends before it. The "
                      "weights of its Dense layers ({}) are in {}, as torch.nn.Linear holds them. They read '{}'.",
                      folder, apart, head_file_name, head_->input));
    }
  }

 private:
  static constexpr auto head_file_name = "head.safetensors";

  Layout changed(const Layout& original, const std::optional<Task>& task, bool keeps_modules) const {
    FileContents files = record_.files;
    edit_json(files, config_file_name, [&](Config& config) {
      describe_task(config, original.blueprint.family, task);
      // A decoder's head in Transformers finds a text's last token by this id.
      if (task && original.blueprint.family.is_decoder && layers_.tokenizer != nullptr)
        config.set("pad_token_id", layers_.tokenizer->pad_id());
    });
    if (!keeps_modules) files.erase(modules_file_name);
    return {record_.source, files, layers_.tokenizer};
  }

  /// Training may have given the head's units other classes or targets.
  Layout with_own_head(const Layout& original) const {
    std::optional<Task> task = original.blueprint.task;
    if (original.blueprint.gives_logits && layers_.pretrained.contains(logits_name))
      return {record_.source, record_.files, layers_.tokenizer};
    if (!task) return changed(original, {}, true);
    const std::vector<std::string> labels = target_labels(model_, task->units);
    if (!layers_.added.empty() || labels.empty() || labels == task->labels)
      return {record_.source, record_.files, layers_.tokenizer};
    task->labels = labels;
    return changed(original, task, true);
  }

  std::optional<Contents> with_new_head(const Layout& original) const {
    if (!head_) return {};
    const bool is_for_each_token = head_->input == "tokens" && original.blueprint.family.token_dropout != nullptr;
    // The features of a model that embeds sentences are not those that its family's head reads.
    const bool reads_features = head_->input == "features" && !original.is_sentence_model;
    const bool reads_own_head = head_->input == "pooler" || head_->input == "pre_classifier";
    if (!is_for_each_token && !reads_features && !reads_own_head) return {};
    const NewHead::Product& last = head_->products.back();
    std::optional<Task> task = task_of_last(model_, static_cast<int>(last.bias.shape().elements()), last.activation);
    if (!task) return {};
    task->is_for_each_token = is_for_each_token;
    std::vector<NewHead::Product> products = head_->products;
    Tensor& first = products[0].kernel;
    if (original.blueprint.family.head_reads_more) first = ops::concatenate({first, ops::zeros_like(first)}, 0);
    return contents_of(changed(original, task, false), products);
  }

  /// Nothing unless the model has every weight of the layout. `products` must be the layout's other layers.
  std::optional<Contents> contents_of(const Layout& layout, const std::vector<NewHead::Product>& products) const {
    const std::string prefix =
        layout.blueprint.task || layout.blueprint.gives_logits ? layout.blueprint.family.prefix : "";
    Contents contents;
    size_t used = 0;
    for (const Binding& binding : layout.net.bindings) {
      const auto own = layers_.pretrained.find(binding.layer.name());
      Tensor value;
      if (own != layers_.pretrained.end()) {
        value = merged_weights(own->second).at(binding.index);
      } else if (used < 2 * products.size() && fits(products[used / 2], binding.layer)) {
        value = binding.index == 0 ? products[used / 2].kernel : products[used / 2].bias;
        used += binding.layer.weights().size() == 2 ? 1 : 2;
      } else {
        return {};
      }
      auto& tensors =
          binding.folder.empty() ? contents.weights : contents.other_weights[binding.folder + "model.safetensors"];
      Tensor& stored = tensors[(binding.is_in_base ? prefix : "") + binding.name];
      value = as_stored(value, binding.layout);
      stored = binding.layout.part == 0 ? value : ops::concatenate({stored, value}, -1);
    }
    if (used != 2 * products.size()) return {};
    for (const auto& [name, value] : record_.kept) {
      // A class with a head has a pooler only if the head uses it.
      if (!layout.blueprint.task || !name.starts_with("pooler.")) contents.weights.try_emplace(prefix + name, value);
    }
    contents.files = files_of(layout);
    return contents;
  }

  static bool fits(const NewHead::Product& product, const Layer& wanted) {
    const bool needs_bias = std::ranges::any_of(product.bias.to_vector<float>(), [](float bias) { return bias != 0; });
    return wanted.class_name() == "Dense" && (wanted.weights().size() == 2 || !needs_bias) &&
           wanted.weights()[0].shape() == product.kernel.shape() &&
           (wanted.name() == classifier_name || wanted.config().arguments().at("activation") == product.activation);
  }

  static Tensor as_stored(const Tensor& value, const StoredLayout& layout) {
    if (layout.order.empty()) {
      Shape part = layout.shape;
      if (layout.parts > 1) part.back() = int64_t{part.back()} / layout.parts;
      return ops::reshape(value, part);
    }
    Shape transposed;
    Ints back(layout.order.size());
    for (size_t axis = 0; axis < layout.order.size(); ++axis) {
      transposed.push_back(layout.shape[layout.order[axis]]);
      back[layout.order[axis]] = static_cast<int64_t>(axis);
    }
    return ops::transpose(ops::reshape(value, transposed), back);
  }

  FileContents files_of(const Layout& layout) const {
    FileContents files = layout.net.files;
    edit_json(files, config_file_name, [](Config& config) {
      for (const char* key : {"torch_dtype", "dtype"}) {
        if (config.find(key) != nullptr) config.set(key, "float32");
      }
    });
    if (layers_.tokenizer == nullptr) return files;
    const io::TokenizerSource& source = layers_.tokenizer->source();
    files.insert(source.files.begin(), source.files.end());
    if (const std::optional<int> length = source.max_length) {
      const bool is_sentence_model = files.contains(sentence_settings_name);
      edit_json(files, is_sentence_model ? sentence_settings_name : "tokenizer_config.json", [&](Config& settings) {
        settings.set(is_sentence_model ? "max_seq_length" : "model_max_length", *length);
      });
    }
    return files;
  }

  const Model& model_;
  const Pretrained& record_;
  std::optional<NewHead> head_;
  SortedLayers layers_;
};

}  // namespace

void write_published_model(const Model& model, const std::string& folder, bool force) {
  const std::vector<PretrainedPtr> records = pretrained_in(model);
  require(!records.empty(),
          "only a model that came from the hub, or from a folder in its layout, can be written as a folder. End the "
          "output's name in .keras, .weights.h5 or .yaml.");
  require(records.size() == 1, "this model holds {} pretrained models, and a folder takes one.", records.size());
  WayBack(model, *records[0]).write(folder, force);
}

}  // namespace lamina::detail
