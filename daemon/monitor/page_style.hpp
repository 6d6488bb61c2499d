#pragma once

#include <string_view>

namespace allot::monitor {

inline constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2330; --dim: #626d7e; --rule: #e3e7ed;
  --good: #15803d; --warn: #c27803; --bad: #d92d20; --main: #2563eb }
@media (prefers-color-scheme: dark) { :root { --page: #0f131a; --card: #181e28; --ink: #e6eaf0; --dim: #94a0b2;
  --rule: #2a3341; --good: #4ade80; --warn: #fbbf24; --bad: #f87171; --main: #60a5fa } }
* { box-sizing: border-box }
body { max-width: 1240px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums }
a { color: inherit; text-decoration: none } a:hover { color: var(--main); text-decoration: underline }
header { display: flex; flex-wrap: wrap; align-items: center; gap: 10px 14px; margin-bottom: 18px }
h1 { margin: 0; font-size: 22px; overflow-wrap: anywhere } h1 span { color: var(--dim); font-weight: 400 }
h2, figcaption { margin: 0 0 12px; font-size: 14px; font-weight: 600 }
.state { margin-right: auto; padding: 2px 12px; border: 1px solid; border-radius: 20px; color: var(--good) }
.state.bad, .alert, td.bad { color: var(--bad) }
nav { display: flex; flex-wrap: wrap; padding: 2px; border-radius: 8px; background: var(--rule) }
nav a { padding: 3px 12px; border-radius: 6px; color: var(--dim) }
nav a[aria-current] { background: var(--card); color: var(--ink) }
section, figure, dl > div, .alert { margin: 0 0 14px; padding: 14px 16px; border: 1px solid var(--rule);
  border-radius: 10px; background: var(--card); min-width: 0 }
section { overflow-x: auto } .alert { border-color: var(--bad); overflow-wrap: anywhere }
dl, .pair { display: grid; gap: 0 14px; margin: 0; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.pair { grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)) }
dt, th, footer, .note, .x, .y, small { color: var(--dim); font-size: 12px; font-weight: 400 }
dd { margin: 0; font-size: 22px; font-weight: 600 }
.plot { display: grid; grid-template: 110px auto / 52px 1fr; gap: 6px 8px }
body > figure .plot { grid-template-rows: 170px auto }
.y { display: flex; flex-direction: column; justify-content: space-between; margin: -8px 0; text-align: right }
.x { display: flex; justify-content: space-between; grid-column: 2 }
svg { display: block; width: 100%; height: 100%; overflow: visible } td svg { width: 110px; height: 20px }
path { fill: none; vector-effect: non-scaling-stroke } .grid { stroke: var(--rule) }
.line { stroke: currentColor; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round }
td .line { stroke-width: 1.5 }
.c0 { color: var(--main) } .c1 { color: #f0742b } .c2 { color: #14a38b } .c3 { color: #a560e8 }
.c4 { color: #e5489a } .c5 { color: #8593a6 }
figure ul { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 8px 0 0 60px; padding: 0; list-style: none;
  font-size: 13px; overflow-wrap: anywhere }
li i { display: inline-block; width: 9px; height: 9px; margin-right: 6px; border-radius: 50%; background: currentColor }
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 10px; text-align: right; white-space: nowrap } td { border-top: 1px solid var(--rule) }
tr > :first-child { min-width: 160px; padding-left: 0; text-align: left; white-space: normal; overflow-wrap: anywhere }
td a span { color: var(--dim) } th.left { text-align: left }
.bar { display: flex; width: 150px; height: 8px; border-radius: 4px; overflow: hidden; background: var(--rule);
  color: var(--main) }
.bar.warn { color: var(--warn) } .bar.bad { color: var(--bad) }
.bar i { flex: none; background: currentColor } .bar i + i { opacity: .4 }
.note { margin: 10px 0 0 }
)css";

}  // namespace allot::monitor
