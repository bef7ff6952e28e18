#include <lamina/layers/resizing.h>

#include "built_in/picture.h"

namespace lamina {
namespace {

/// Some 1D layers have no `data_format`.
template <class LayerOptions>
DataFormat format_of([[maybe_unused]] const LayerOptions& options) {
  if constexpr (requires { options.data_format; }) return options.data_format;
  return {};
}

/// Brings `margins` into the form of Keras's files, and returns the numbers before and after each axis in turn.
Ints spell_out_margins(Margins& margins, size_t rank, const char* class_name, const char* argument) {
  std::vector<IntList>& items = margins.items;
  const size_t count = rank == 1 ? 2 : rank, sides = rank == 1 ? 1 : 2;
  const auto fits = [&](const IntList& item) { return item.size() == 1 || item.size() == sides; };
  const bool is_one_number = items.size() == 1 && items[0].size() == 1;
  require(is_one_number || (items.size() == count && std::all_of(items.begin(), items.end(), fits)),
          "{}'s '{}' needs one number, or {} {}, got {}.", class_name, argument, count,
          rank == 1 ? "numbers" : "numbers or pairs", margins.config());
  items.resize(count, items[0]);
  Ints all;
  for (IntList& item : items) {
    item.resize(sides, item[0]);
    all.insert(all.end(), item.begin(), item.end());
  }
  detail::check_option(all, class_name, argument, between(0, INT32_MAX));
  return all;
}

struct ZeroPaddingBody : detail::SpatialBody<ZeroPaddingOptions> {
  Ints margins;

  void set_up() override { margins = spell_out_margins(options.padding, rank, own_class, "padding"); }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), rank);
    Tensor y = x.with_mask({});
    for (int index = 0; index < rank; ++index) {
      const int axis = detail::first_space_axis(options.data_format) + index;
      Tensors parts = {y};
      for (const int side : {0, 1}) {
        Shape shape = y.shape();
        shape[axis] = margins[2 * index + side];
        if (shape[axis] != 0) parts.insert(side == 0 ? parts.begin() : parts.end(), ops::zeros(shape, y.dtype()));
      }
      if (parts.size() > 1) y = ops::concatenate(parts, axis);
    }
    return y;
  }
};

constexpr int default_cropping(int rank) { return rank == 2 ? 0 : 1; }

template <int Rank>
void with_default_cropping(detail::ArgumentList& arguments) {
  arguments.at(0).default_value = Margins(default_cropping(Rank)).config();
}

template <class LayerOptions>
struct CroppingBody : detail::SpatialBody<LayerOptions> {
  using detail::SpatialBody<LayerOptions>::options;
  Ints margins;

  void set_up() override {
    if (options.cropping.items.empty()) options.cropping = default_cropping(this->rank);
    margins = spell_out_margins(options.cropping, this->rank, this->own_class, "cropping");
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), this->rank);
    Tensor y = x.with_mask({});
    for (int index = 0; index < this->rank; ++index) {
      const int64_t before = margins[2 * index], after = margins[2 * index + 1];
      ops::SliceOptions kept{.axis = detail::first_space_axis(format_of(options)) + index, .start = before};
      if (after > 0) kept.stop = -after;
      const Dim length = x.shape()[kept.axis];
      require(!length.known() || length > before + after,
              "cropping {} and {} leaves nothing of axis {} of its input {}.", before, after, kept.axis, x.shape());
      if (before + after > 0) y = ops::slice(y, kept);
    }
    return y;
  }
};

Tensor repeat(const Tensor& x, int axis, int64_t times) {
  if (times == 1) return x;
  Shape copies = x.shape(), joined = x.shape();
  copies.insert(copies.begin() + axis + 1, times);
  joined[axis] = Shape{joined[axis], times}.elements();
  return ops::reshape(ops::broadcast_to(ops::expand_dims(x, axis + 1), copies), joined);
}

template <class LayerOptions>
struct UpSamplingBody : detail::SpatialBody<LayerOptions> {
  using detail::SpatialBody<LayerOptions>::options;

  void set_up() override {
    if constexpr (std::same_as<decltype(options.size), IntList>) this->spell_out(options.size, "size");
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), this->rank);
    const IntList factors = options.size;
    Tensor y = x.with_mask({});
    // The last axis has the shortest copies, so it goes first, while there are few.
    for (int index = this->rank - 1; index >= 0; --index)
      y = repeat(y, detail::first_space_axis(format_of(options)) + index, factors[index]);
    return y;
  }
};

struct InterpolatingBody : UpSamplingBody<UpSampling2DOptions> {
  void set_up() override {
    UpSamplingBody::set_up();
    detail::check_option(options.interpolation, own_class, "interpolation", prim::Resampling::interpolations());
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (options.interpolation == "nearest") return UpSamplingBody::call(x, args);
    detail::require_space_axes(x.shape(), rank);
    const Tensor pictures = detail::to_channels_last(ops::cast(x, options.dtype), options.data_format);
    const Tensor y = record(prim::Resize{{options.size, "multiply", options.interpolation}}, {pictures});
    return detail::from_channels_last(y, options.data_format);
  }
};

struct ResizingBody : detail::PictureBody<ResizingOptions> {
  static constexpr auto class_name = "Resizing";
  prim::Resampling how;

  void set_up() override {
    detail::check_option(options.interpolation, class_name, "interpolation", prim::Resampling::interpolations());
    require(!options.crop_to_aspect_ratio || !options.pad_to_aspect_ratio,
            "Resizing takes 'crop_to_aspect_ratio' or 'pad_to_aspect_ratio', not both.");
    how = {{options.height, options.width}, "stretch", options.interpolation, options.antialias};
    if (options.crop_to_aspect_ratio) how.fit = "crop";
    if (options.pad_to_aspect_ratio) how.fit = "pad";
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    Tensor y = PictureBody::call(x, args);
    if (is_floating(x.dtype())) return y;
    // Integer pictures keep whole values. A half goes to the even side.
    const Tensor up = ops::floor(y + 0.5);
    return ops::where(ops::equal(up - y, 0.5), 2 * ops::floor(up / 2), up);
  }

  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const auto resize = [&](const Tensor& x) -> Tensor { return record(prim::Resize{how}, {x}); };
    if (!options.pad_to_aspect_ratio || options.fill_value == 0) return resize(pictures);
    // The op pads with zeros, and its weights add up to 1.
    return resize(pictures - options.fill_value) + options.fill_value;
  }
};

struct CenterCropBody : detail::PictureBody<CenterCropOptions> {
  static constexpr auto class_name = "CenterCrop";

  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    return record(prim::Resize{{{options.height, options.width}, "center"}}, {pictures});
  }
};

using ZeroPadding1DBody = detail::OfRank<ZeroPaddingBody, "ZeroPadding1D", 1>;
using ZeroPadding2DBody = detail::OfRank<ZeroPaddingBody, "ZeroPadding2D", 2>;
using ZeroPadding3DBody = detail::OfRank<ZeroPaddingBody, "ZeroPadding3D", 3>;
using Cropping1DBody = detail::OfRank<CroppingBody<Cropping1DOptions>, "Cropping1D", 1>;
using Cropping2DBody = detail::OfRank<CroppingBody<CroppingOptions>, "Cropping2D", 2>;
using Cropping3DBody = detail::OfRank<CroppingBody<CroppingOptions>, "Cropping3D", 3>;
using UpSampling1DBody = detail::OfRank<UpSamplingBody<UpSampling1DOptions>, "UpSampling1D", 1>;
using UpSampling2DBody = detail::OfRank<InterpolatingBody, "UpSampling2D", 2>;
using UpSampling3DBody = detail::OfRank<UpSamplingBody<UpSampling3DOptions>, "UpSampling3D", 3>;

}  // namespace

Margins Margins::from_config(const Config& config) {
  Margins margins;
  read_value(config, margins.items);
  require(!margins.items.empty(), "expected a number, or a number or a pair for each axis.");
  return margins;
}

Config Margins::config() const {
  Config list = Config::list();
  for (const IntList& item : items) list.push_back(item.size() == 1 ? Config(item[0]) : write_value(item));
  return list;
}

Config ResizingOptions::unsupported() { return detail::without_bounding_boxes(); }
Config CenterCropOptions::unsupported() { return detail::without_bounding_boxes(); }

ZeroPadding1D::ZeroPadding1D(ZeroPaddingOptions options)
    : Layer(detail::make_built_in<ZeroPadding1DBody>(std::move(options))) {}
ZeroPadding2D::ZeroPadding2D(ZeroPaddingOptions options)
    : Layer(detail::make_built_in<ZeroPadding2DBody>(std::move(options))) {}
ZeroPadding3D::ZeroPadding3D(ZeroPaddingOptions options)
    : Layer(detail::make_built_in<ZeroPadding3DBody>(std::move(options))) {}
Cropping1D::Cropping1D(Cropping1DOptions options) : Layer(detail::make_built_in<Cropping1DBody>(std::move(options))) {}
Cropping2D::Cropping2D(CroppingOptions options) : Layer(detail::make_built_in<Cropping2DBody>(std::move(options))) {}
Cropping3D::Cropping3D(CroppingOptions options) : Layer(detail::make_built_in<Cropping3DBody>(std::move(options))) {}
UpSampling1D::UpSampling1D(UpSampling1DOptions options)
    : Layer(detail::make_built_in<UpSampling1DBody>(std::move(options))) {}
UpSampling2D::UpSampling2D(UpSampling2DOptions options)
    : Layer(detail::make_built_in<UpSampling2DBody>(std::move(options))) {}
UpSampling3D::UpSampling3D(UpSampling3DOptions options)
    : Layer(detail::make_built_in<UpSampling3DBody>(std::move(options))) {}
Resizing::Resizing(ResizingOptions options) : Layer(detail::make_built_in<ResizingBody>(std::move(options))) {}
CenterCrop::CenterCrop(CenterCropOptions options) : Layer(detail::make_built_in<CenterCropBody>(std::move(options))) {}

void detail::add_resizing_layers(Registry<Layer>& registry) {
  add_narrowed_layer<Cropping2DBody, with_default_cropping<2>>(registry);
  add_narrowed_layer<Cropping3DBody, with_default_cropping<3>>(registry);
  add_layers<ZeroPadding1DBody, ZeroPadding2DBody, ZeroPadding3DBody, Cropping1DBody, UpSampling1DBody,
             UpSampling2DBody, UpSampling3DBody, ResizingBody, CenterCropBody>(registry);
}

}  // namespace lamina
