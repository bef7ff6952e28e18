#pragma once

// Which class each value or colour of a mask is.

#include "core/encoding/encoding.h"
#include "data/mask_file.h"

namespace lamina::detail {

/// The content of `Encoding::masks`. The classes are the categories of the encoding's one target.
struct MaskEncoding {
  /// `values`: the MaskValues that have a class, and `classes` the name of each one's. `other` takes all the rest.
  /// `ignored`: those of the pixels without a class.
  /// `by_index`: a palette file's values are its indices, and not its colours. `palette` has what each index shows, or
  /// -1 for an index that no mask used.
  /// `white`: if the masks are black and white, the value that stands for white in any bit depth; else 0.
  /// `has_smooth_edges`: such masks had gray edges, which are cut in the middle.
  LAMINA_OPTIONS((std::vector<int>, values, {}, non_negative), (Names, classes, {}), (std::string, other, {}),
                 (std::vector<int>, ignored, {}), (bool, by_index, false), (std::vector<int>, palette, {}),
                 (int, white, 0, non_negative), (bool, has_smooth_edges, false))
};

/// The class number of a pixel that has none.
inline constexpr int no_class = -1;

/// An encoding keeps its `masks` when a new head takes its targets away.
inline bool has_masks(const Encoding& encoding) { return !encoding.masks.is_null() && encoding.targets.size() == 1; }
MaskEncoding mask_encoding_of(const Encoding& encoding);

/// Gives the encoding its `masks` and its target, from these masks and from its source's options.
void learn_masks(const std::vector<MaskFile>& masks, Encoding& encoding, std::vector<std::string>& notes);
/// The class number of each entry of each mask. Refuses a value that is no class.
std::vector<std::vector<int>> classes_of_entries(const std::vector<MaskFile>& masks, const Encoding& encoding);

/// The `mask_classes` that make each value its own class number, for a model that has a unit for each. It is null if
/// the model has too few, or if the classes are numbered so already.
Config mask_values_as_classes(const Encoding& encoding, Dim units);
/// The `masks` to train on with: those of `learned`, and the values of the classes that only `saved` still has.
Config continued_masks(const Encoding& saved, const Encoding& learned);

}  // namespace lamina::detail
