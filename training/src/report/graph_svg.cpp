// A model's graph as SVG: a box for each call, and a nested model's own graph inside the box of its first call.

#include <lamina/training/summary.h>

#include <algorithm>
#include <map>

#include "report/grid_layout.h"
#include "report/layer_facts.h"
#include "report/markup.h"

namespace lamina {
namespace detail {
namespace {

// Plain colours and classes, since not every viewer of SVG knows CSS variables.
constexpr std::string_view style = R"(
.graph { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }
.graph text { fill: #1c2128; white-space: pre; }
.graph .paper { fill: #fff; }
.graph .box { fill: #f3f5f8; stroke: #8c96a3; }
.graph .model > .box { fill: none; stroke-dasharray: 5 3; }
.graph .end > .box { stroke: #1c2128; stroke-width: 1.5; }
.graph .name { font-weight: bold; }
.graph .detail { fill: #505a66; }
.graph .edges { fill: none; stroke: #6b7683; stroke-width: 1.2; }
.graph .arrows { fill: #6b7683; }
.graph .conditional { fill: #a34a00; }
.graph .unconditional { fill: #7434c4; }
@media (prefers-color-scheme: dark) {
  .graph text { fill: #e4e9ef; }
  .graph .paper { fill: #12161c; }
  .graph .box { fill: #212832; stroke: #5f6b7a; }
  .graph .end > .box { stroke: #e4e9ef; }
  .graph .detail { fill: #a5b0bd; }
  .graph .edges { stroke: #8c96a3; }
  .graph .arrows { fill: #8c96a3; }
  .graph .conditional { fill: #ffb066; }
  .graph .unconditional { fill: #cfaaff; }
}
)";

constexpr int64_t line_height = 16, padding = 8, margin = 12, arrow_length = 6;
constexpr int longest_line = 56;
constexpr size_t most_listed_writes = 6;

struct Line {
  std::string text, style_class;
};

/// The common monospaced fonts are at most 0.61 em wide.
int64_t width_of(const Line& line) { return std::min(columns_of(line.text), longest_line) * 22 / 3 + 1; }

/// A shape besides the colour, for those who cannot tell the colours apart.
Line marked(UpdateKind kind, const std::string& text) {
  return {(kind == UpdateKind::conditional ? "● " : "◆ ") + text, to_text(kind)};
}

void append_lines(std::string& svg, const std::vector<Line>& lines, int64_t x, int64_t top) {
  for (const Line& line : lines) {
    top += line_height;
    svg += format_text(R"(<text class="{}" x="{}" y="{}">{}</text>)", line.style_class, x, top - 4,
                       escaped(shortened(line.text, longest_line)));
  }
}

struct Drawing {
  std::string svg = {};
  int64_t width = 0, height = 0;
};

struct Card {
  std::vector<Line> lines = {};
  std::string style_class = "layer";
  Drawing inner = {};

  int64_t text_height() const { return std::ssize(lines) * line_height + padding; }
  int64_t height() const { return text_height() + (inner.svg.empty() ? 0 : inner.height + margin); }
  int64_t width() const {
    int64_t widest = inner.width + padding;
    for (const Line& line : lines) widest = std::max(widest, width_of(line));
    return widest + 2 * padding;
  }

  void draw(std::string& svg, const Box& box) const {
    std::string whole_text;
    for (const Line& line : lines) whole_text += (whole_text.empty() ? "" : "\n") + line.text;
    svg +=
        format_text(R"(<g class="{}"><title>{}</title><rect class="box" x="{}" y="{}" width="{}" height="{}" rx="5"/>)",
                    style_class, escaped(whole_text), box.x, box.y, box.width, box.height);
    append_lines(svg, lines, box.x + padding, box.y + padding / 2);
    if (!inner.svg.empty()) {
      svg += format_text("<g transform=\"translate({} {})\">{}</g>", box.middle() - inner.width / 2,
                         box.y + text_height(), inner.svg);
    }
    svg += "</g>\n";
  }
};

/// From where the pen is, at the height `from_y`, down to a point.
std::string bend(int64_t from_x, int64_t from_y, int64_t to_x, int64_t to_y) {
  if (from_x == to_x) return format_text("V{}", to_y);
  const int64_t half = (from_y + to_y) / 2;
  return format_text("C{} {} {} {} {} {}", from_x, half, to_x, half, to_x, to_y);
}

std::string edges_of(const std::vector<GridLayout::Node>& nodes, const GridLayout& layout) {
  std::string edges, arrows;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const GridLayout::Place& target = layout.places[i];
    const auto arrives_from = [&](size_t source) {
      const GridLayout::Place& place = layout.places[source];
      return place.row + 1 == target.row ? place.box.middle() : place.lane_x;
    };
    // In this order, the edges into one box do not cross.
    std::vector<size_t> sources = nodes[i].sources;
    std::ranges::stable_sort(sources, {}, arrives_from);
    const int64_t count = std::ssize(sources), spread = std::min(target.box.width - 2 * padding, (count - 1) * 24);
    for (int64_t k = 0; k < count; ++k) {
      const GridLayout::Place& source = layout.places[sources[k]];
      const int64_t below_source = layout.rows[source.row].bottom, above_target = layout.rows[target.row - 1].bottom;
      const int64_t x = target.box.middle() + (count > 1 ? spread * k / (count - 1) - spread / 2 : 0);
      const int64_t y = target.box.y - arrow_length;
      std::string path = format_text("M{} {}V{}", source.box.middle(), source.box.bottom(), below_source);
      if (source.row + 1 < target.row) {
        path += bend(source.box.middle(), below_source, source.lane_x, layout.rows[source.row + 1].top);
        path += format_text("V{}", above_target);
      }
      edges += format_text(R"(<path d="{}{}"/>)", path, bend(arrives_from(sources[k]), above_target, x, y));
      arrows += format_text(R"(<path d="M{} {}h8l-4 {}z"/>)", x - 4, y, arrow_length);
    }
  }
  return format_text("<g class=\"edges\">{}</g>\n<g class=\"arrows\">{}</g>\n", edges, arrows);
}

class Painter {
 public:
  explicit Painter(const Network& model) {
    for (const ListedWrite& write : listed_writes(model)) ++writes_[{write.layer + "/" + write.variable, write.kind}];
  }

  bool has_writes() const { return !writes_.empty(); }

  /// `path` is that of the network, with a slash, or empty.
  Drawing draw(const Network& network, const std::string& path) {
    const std::vector<CallSummary> calls = calls_of(network);
    std::vector<Card> cards;
    std::vector<GridLayout::Node> nodes;
    for (const CallSummary& call : calls) {
      const Card& card = cards.emplace_back(card_of(call, path));
      nodes.push_back({card.width(), card.height(), call.sources});
    }
    const GridLayout layout(nodes);
    Drawing drawing = {edges_of(nodes, layout), layout.width, layout.height};
    for (size_t i = 0; i < cards.size(); ++i) cards[i].draw(drawing.svg, layout.places[i].box);
    return drawing;
  }

 private:
  Card card_of(const CallSummary& call, const std::string& path) {
    Card card = {{{call.name, "name"}, {format_text("{} → {}", call.class_name, output_shapes(call)), "detail"}}};
    const bool is_input = !call.layer && call.inputs.empty();
    if (path.empty() && (is_input || call.is_output)) card.style_class += " end";
    if (path.empty() && call.is_output) card.lines[0].text += " (output)";
    if (!call.layer) return card;

    const Layer& layer = *call.layer;
    const auto [first_call, is_first] = first_calls_.try_emplace(&layer.body(), path + call.name);
    if (!is_first) {
      card.lines.push_back({format_text("calls {} again", first_call->second), "detail"});
    } else if (const int64_t params = layer.count_params(); params > 0) {
      card.lines.push_back({counted(params, "parameter") + (layer.trainable() ? "" : ", frozen"), "detail"});
    }
    const std::string own_path = path + layer.name() + "/";
    if (is_first && call.nested) {
      card.style_class += " model";
      card.inner = draw(*call.nested, own_path);
    } else {
      add_writes(card, own_path);
    }
    return card;
  }

  /// Adds the writes of the layer and the layers in it, over all its calls.
  void add_writes(Card& card, const std::string& path) const {
    auto write = writes_.lower_bound({path, UpdateKind::conditional});
    for (size_t listed = 0; write != writes_.end() && write->first.first.starts_with(path); ++write, ++listed) {
      if (listed == most_listed_writes) return card.lines.push_back({"and further updates", "detail"});
      const auto& [variable, kind] = write->first;
      const std::string times = write->second > 1 ? format_text(", {} a step", write->second) : "";
      const std::string name = shortened(std::string_view(variable).substr(path.size()), longest_line / 2);
      card.lines.push_back(marked(kind, format_text("{}: {}{}", name, kind, times)));
    }
  }

  /// How often a step makes each write, by "block/bn/moving_mean" and its kind.
  std::map<std::pair<std::string, UpdateKind>, int> writes_;
  std::map<const LayerBase*, std::string> first_calls_;
};

}  // namespace
}  // namespace detail

std::string summary_svg(const Network& model) {
  using detail::margin;
  detail::Painter painter(model);
  const detail::Drawing graph = painter.draw(model, "");
  std::vector<detail::Line> legend = {{model.name(), "name"}};
  if (painter.has_writes()) {
    legend.push_back(detail::marked(UpdateKind::conditional, "a conditional update depends on the inputs"));
    legend.push_back(detail::marked(UpdateKind::unconditional, "an unconditional update does not"));
  } else {
    legend.push_back({"A training step makes no updates.", "detail"});
  }
  int64_t width = graph.width;
  for (const detail::Line& line : legend) width = std::max(width, width_of(line));
  const int64_t top = 2 * margin + std::ssize(legend) * detail::line_height;

  std::string svg = format_text(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
      "<style>{2}</style>\n"
      R"(<rect class="paper" width="{0}" height="{1}"/><g class="legend">)",
      width + 2 * margin, top + graph.height + margin, detail::style);
  append_lines(svg, legend, margin, margin);
  return svg + format_text("</g>\n<g transform=\"translate({} {})\">\n{}</g></svg>\n",
                           margin + (width - graph.width) / 2, top, graph.svg);
}

}  // namespace lamina
