#pragma once

namespace lockstep::report {

inline constexpr const char* kStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1a2029; --soft: #5a6473;
  --rule: #e2e5ea; --c0: #2563d6; --c1: #dd7306; --c2: #0d9676; --c3: #b445b8; --c4: #d6393f;
  --c5: #2aa3cf; --c6: #8c7a10; --c7: #6b7280; --good: #087a55; --warn: #9a5b00; --bad: #c22730 }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191e26; --ink: #e4e8ee; --soft: #9aa5b5; --rule: #2b323d;
    --c0: #6ba1ff; --c1: #ffa94d; --c2: #3dd0a5; --c3: #dd8be0; --c4: #ff7b7f; --c5: #72d7f7;
    --c6: #d6c552; --c7: #a8b0bd; --good: #3dd0a5; --warn: #ffbd66; --bad: #ff8589 } }
.c0 { color: var(--c0) } .c1 { color: var(--c1) } .c2 { color: var(--c2) } .c3 { color: var(--c3) }
.c4 { color: var(--c4) } .c5 { color: var(--c5) } .c6 { color: var(--c6) } .c7 { color: var(--c7) }

* { box-sizing: border-box; print-color-adjust: exact }
body { max-width: 74rem; margin: 0 auto; padding: 2rem clamp(.75rem, 3vw, 2rem);
  background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 15px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif;
  font-variant-numeric: tabular-nums }
h1 { margin: 0 0 .6rem; font-size: clamp(1.5rem, 5vw, 2.1rem); line-height: 1.2 }
h2 { margin: 0 0 .75rem; font-size: 1.2rem }
h3, h4 { margin: 1.25rem 0 .5rem; font-size: 1rem }
h4 { margin-top: .75rem; font-size: .95rem; font-weight: 600 }
section { padding-top: 2rem }
code, pre, dd { font: 12.5px/1.55 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
figure, pre, dl { margin: 0 }
.brand { margin: 0 0 .2rem; color: var(--soft); font-size: 12px; font-weight: 600;
  letter-spacing: .08em; text-transform: uppercase }
.remark, footer { margin: 0 0 .75rem; color: var(--soft); font-size: 13.5px }
footer { margin-top: 2.5rem }
nav, .words, .legend { display: flex; flex-wrap: wrap; align-items: center; gap: .3rem 1.1rem }
nav { margin-top: 1.25rem; padding-bottom: .75rem; border-bottom: 1px solid var(--rule) }
nav a, summary { color: var(--c0); font-size: 14px; text-decoration: none; cursor: pointer }
nav a:hover { text-decoration: underline }
summary { margin-bottom: .75rem }
.words { margin-bottom: 1.1rem; color: var(--soft) }
.badge { padding: .05rem .65rem; border: 1px solid; border-radius: 1rem; color: var(--soft);
  font-size: 13px; font-weight: 600; white-space: nowrap }
.done { color: var(--good) } .running, .starting { color: var(--c0) }
.stopped { color: var(--warn) } .failed, .dead { color: var(--bad) }
.notice { margin: 0 0 .75rem; padding: .7rem 1rem; border-left: 4px solid var(--bad);
  border-radius: 4px; background: var(--card); white-space: pre-wrap }

.card { min-width: 0; margin-bottom: .75rem; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card); break-inside: avoid }
.tiles, .charts, .gallery { display: grid; gap: 0 .75rem }
.tiles { grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)) }
.tile { padding: .75rem 1rem }
.tile > * { display: block; color: var(--soft); font-size: 13px }
.tile b { color: var(--ink); font-size: clamp(1.25rem, 4vw, 1.55rem); font-weight: 600;
  line-height: 1.3; white-space: nowrap }
.minor { grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr)) }
.minor b { font-size: 1.2rem }
progress { display: block; width: 100%; height: 5px; margin-top: .3rem; appearance: none; border: 0;
  border-radius: 3px; overflow: hidden; background: var(--rule) }
::-webkit-progress-bar { background: var(--rule) }
::-webkit-progress-value { background: var(--c0) }
::-moz-progress-bar { background: var(--c0) }

.charts { grid-template-columns: repeat(auto-fit, minmax(min(100%, 24rem), 1fr)) }
.small { grid-template-columns: repeat(auto-fit, minmax(min(100%, 16.5rem), 1fr)) }
.chart { padding: .75rem 1rem }
.chart figcaption, .axes { display: flex; justify-content: space-between; gap: 0 1rem }
.chart figcaption { flex-wrap: wrap; align-items: baseline }
.chart figcaption b { font-weight: 600 }
.chart figcaption span { color: var(--soft); font-size: 13px }
.axes { color: var(--soft); font-size: 12px }
.plot { height: 13rem; margin: 1rem .6rem 1.5rem 2.9rem }
.small .plot { height: 9rem }
.plot > svg { display: block; width: 100%; height: 100% }
svg { overflow: visible }
line { stroke: var(--rule); shape-rendering: crispEdges }
.marked { stroke: var(--ink); stroke-dasharray: 3 3 }
text { fill: var(--soft); font-size: 11.5px; text-anchor: middle }
text.y { text-anchor: end }
.line { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round;
  stroke-linecap: round; vector-effect: non-scaling-stroke }
.dashed .line { stroke-dasharray: 5 5 }
.band { fill: currentColor; opacity: .22 }
.bars, circle { fill: currentColor }
.legend { margin-top: .4rem; font-size: 13px }
.key { display: inline-flex; align-items: center; gap: .45em }
.key i { flex: none; width: .75em; height: .75em; border: 2px solid; border-radius: 3px;
  background: currentColor }
.key .dashed { background: none }

.scroll { max-height: 44rem; overflow: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px }
th, td { padding: .45rem .8rem; text-align: left; overflow-wrap: break-word }
th { max-width: 22rem; font-weight: 500 }
thead th { position: sticky; top: 0; background: var(--card); color: var(--soft); font-size: 13px }
tbody tr { border-top: 1px solid var(--rule) }
.n { text-align: right } td.n { white-space: nowrap }
.wide { width: 36% }
.value { display: block; min-width: 6rem; max-height: 6.2em; overflow: auto;
  overflow-wrap: anywhere }
.meter { display: flex; align-items: center; gap: .6rem; white-space: nowrap }
.meter s { display: flex; flex: 1; min-width: 2rem; height: .6rem; border-radius: 3px;
  overflow: hidden; background: var(--rule) }
.meter i { background: currentColor }
pre, dl { padding: .75rem 1rem; white-space: pre-wrap }
dl { display: grid; grid-template-columns: auto 1fr; gap: .3rem 1rem; align-content: start;
  align-items: baseline; white-space: normal }
dt { color: var(--soft); font-size: 13px; white-space: nowrap } dd { margin: 0 }

.matrix table { width: auto; margin: .5rem 1rem 1rem; border-collapse: separate; border-spacing: 2px }
.matrix th { max-width: 12rem; padding: .2rem .5rem; overflow: hidden; font-size: 13px;
  text-align: right; text-overflow: ellipsis; white-space: nowrap }
.matrix thead th { position: static; color: var(--ink); text-align: center; vertical-align: bottom }
.matrix .turned { display: inline-block; max-height: 9rem; overflow: hidden; text-overflow: ellipsis;
  writing-mode: vertical-rl }
.matrix td { min-width: 2.3rem; padding: .35rem .3rem; border-radius: 3px; font-size: 13px;
  text-align: center; white-space: nowrap; --tint: var(--bad); --share: 0%;
  background: color-mix(in srgb, var(--tint) var(--share), var(--page)) }
.matrix .right { --tint: var(--good) }
ol { margin: 0; padding: .75rem 1rem .75rem 3.2rem; columns: 22rem; font-size: 13px }

.eight { grid-template-columns: repeat(auto-fill, minmax(min(46%, 7.5rem), 1fr)) }
.four { grid-template-columns: repeat(auto-fill, minmax(min(46%, 15rem), 1fr)) }
.two { grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)) }
.gallery figure { overflow: hidden }
.gallery img { display: block; width: 100% }
.gallery figcaption { padding: .4rem .7rem; color: var(--soft); font-size: 13px;
  white-space: pre-line }

@media (max-width: 44rem) {
  th, td { padding: .4rem .55rem }
  .ranks tr { display: grid; grid-template-columns: repeat(4, 1fr); align-items: center }
  .ranks tr > :nth-child(2) { grid-column: span 3; width: auto }
  .ranks .n { padding: 0 .2rem .4rem .55rem; font-size: 11.5px; text-align: left }
  .ranks .key { flex-direction: column; align-items: start; gap: 0 } }
)css";

}  // namespace lockstep::report
