#pragma once

#include <string_view>

namespace lamina::detail {

/// The report's CSS, apart from that of the model's graph, which is also a file of its own.
inline constexpr std::string_view page_style = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --quiet: #505a66; --rule: #d5dae1; --panel: #f3f5f8;
  --training: #1463c7; --validation: #b85200; --alarm: #b3261e; --right: 56 132 230; --wrong: 235 120 30; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #12161c; --ink: #e4e9ef; --quiet: #a5b0bd; --rule: #333c48; --panel: #212832;
    --training: #6cb0ff; --validation: #ffb066; --alarm: #ff9d94; --right: 40 110 210; --wrong: 185 85 10; }
}
body { background: var(--paper); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; max-width: 74rem;
  margin: 0 auto; padding: 1.5rem 1rem 3rem; }
h1, h3, p, figcaption, .list tbody th { overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin: 0; }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .8rem; padding-bottom: .2rem; border-bottom: 1px solid var(--rule); }
h3 { font-size: 1rem; }
header p { color: var(--quiet); margin: .3rem 0; }
header .failure { color: var(--alarm); border-left: 4px solid; padding: .3rem .8rem; margin-top: .8rem; }
summary { cursor: pointer; margin: .8rem 0; }
pre { background: var(--panel); padding: .8rem; margin: 0; font-size: 13px; white-space: pre-wrap; overflow-wrap: anywhere; }
.scroll { overflow: auto; max-height: 110rem; }
.scroll:has(> .list), .scroll:has(> pre) { max-height: 44rem; }
.scroll > svg { display: block; }
figure { margin: 0; }
figcaption, caption { text-align: left; }
figcaption span { color: var(--quiet); font-size: 13px; margin-left: .5rem; white-space: nowrap; }

.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); gap: 1.2rem;
  align-items: end; margin-bottom: 1rem; }
.chart { display: block; width: 100%; overflow: visible; font-size: 11px; }
.chart text { fill: var(--quiet); }
.grid { stroke: var(--rule); }
.training { --curve: var(--training); }
.validation { --curve: var(--validation); }
.line, .cross { fill: none; stroke: var(--curve); stroke-width: 2; stroke-linejoin: round; }
.validation .line { stroke-dasharray: 6 3; }
.chart circle { fill: var(--curve); }
.key::before { content: ""; display: inline-block; width: 1.2rem; margin: 0 .3rem .25em 0; border-top: 2px solid var(--curve); }
.key.validation::before { border-top-style: dashed; }
.restored, .diagonal { stroke: var(--quiet); stroke-dasharray: 2 3; }
.truth { --curve: var(--ink); }
.dots { stroke: var(--training); stroke-width: 4; stroke-linecap: round; opacity: .55; }
.forecast figure { width: 100%; min-width: 36rem; max-width: 60rem; margin-bottom: 1rem; }
.forecast .line { stroke-width: 1.2; }

.masks { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); gap: .8rem 2rem; }
.masks > div { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: .3rem; }
.masks img { display: block; width: 100%; image-rendering: pixelated; outline: 1px solid var(--rule); }
.masks figcaption { color: var(--quiet); font-size: 13px; }
.colors > span { display: inline-block; margin-right: 1rem; }
.colors i { display: inline-block; width: .8em; height: .8em; margin-right: .3rem; outline: 1px solid var(--quiet); }

table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
.list th, .list td { padding: .2rem .8rem; border-bottom: 1px solid var(--rule); text-align: right; }
.list thead th { color: var(--quiet); font-weight: normal; white-space: nowrap; }
.list tbody th, .list thead th:first-child, .mistakes thead th:nth-child(2) { text-align: left; min-width: 4rem; }
.list .words { text-align: left; white-space: nowrap; }
.list .long { white-space: normal; min-width: 10rem; }
.scores tbody th, .columns tbody th { min-width: 7rem; }
.matrix th, .matrix td { padding: .3rem .4rem; text-align: center; white-space: nowrap; }
.matrix tbody td:not(.share) { border: 1px solid var(--rule); min-width: 2rem; }
.matrix thead > tr > * { vertical-align: bottom; }
.matrix tbody th, .matrix tfoot td:first-child { text-align: right; }
.upright thead th span { writing-mode: vertical-rl; transform: rotate(180deg); }
.corner, .share, .none { color: var(--quiet); }
.right { --hue: var(--right); }
.wrong { --hue: var(--wrong); }
.s1 { --depth: .2; } .s2 { --depth: .35; } .s3 { --depth: .5; } .s4 { --depth: .65; } .s5 { --depth: .8; }
td.right, td.wrong { background: rgb(var(--hue) / var(--depth)); }
.beside { display: flex; flex-wrap: wrap; gap: 1.5rem; align-items: start; }
.overview { display: block; width: 600px; max-width: 100%; outline: 1px solid var(--rule); shape-rendering: crispEdges; }
.overview path { fill: rgb(var(--hue) / calc(var(--depth) + .2)); }
)";

}  // namespace lamina::detail
