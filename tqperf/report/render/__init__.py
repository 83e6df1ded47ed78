"""The blocks of a `Document`, its three renderers and the look of charts. None of them knows a particular report.

A page, an artifact and Markdown begin with the answer. The terminal ends with it, where it stays on the screen. Of a
reference, the answer gives only the verdicts; its own times are in the tables.

- Terminal. Charts: named. Long evidence, such as each stage on both sides: shown. Details, such as stage trees and the
  environment: with `--verbose`.
- Page. Charts: inside. Long evidence, such as each stage on both sides: collapsed. Details, such as stage trees and the
  environment: collapsed.
- Markdown. Charts: named. Long evidence, such as each stage on both sides: collapsed. Details, such as stage trees and
  the environment: collapsed, with `--verbose`.
- Prefect artifact. Charts: inside, up to 400 kB in all. Long evidence, such as each stage on both sides: left out.
  Details, such as stage trees and the environment: left out.

A review, a soak, a sweep of the load, and a run with a reference or a check of the history are brief. The terminal
shows only their answer, unless you pass `--verbose`. Markdown collapses all their evidence, and the page all but its
first section.

Markdown has no images, because GitHub shows none that is embedded. Above 65,000 characters, which is about the longest
comment that GitHub takes, the collapsed sections are left out unless you pass `--verbose`.

A run's warnings and errors are part of its text in the terminal. Those of other commands go to stderr, as do all of
them with another format.

A page is one file, and opens offline. One with several sections has contents.

- A narrow screen: A chart opens whole, and a tap gives it its full size. A table scrolls sideways while its rows' names
  stay, and a shadow marks the side that has more.
- Paper: Every section is printed, collapsed ones too, and charts and tables fit the sheet. This has been checked in
  Chromium only.

In a flame graph, a click zooms to a box, and the search marks the functions that contain a text and gives their share
of the time. Against another side, orange has grown and blue has shrunk; a change under 15% of a box or 3% of the call
stays grey. The culprit has a dark edge, and the graph opens zoomed to it if its name would not fit. Ray's tracing
wrappers are left out.

The graphs are drawn by [d3-flame-graph](https://github.com/spiermar/d3-flame-graph), which is a page's only script and
adds 70 kB. It lies in `tqperf/report/render/vendor/`, with its licences and the script that builds it.
"""
