"""The Jinja template of the audit's page. Every value is escaped, and the page's policy also forbids scripts."""

_STYLE = """
:root { color-scheme: light dark; --ink: #1b1f24; --faint: #5d6670; --line: #d9dee3; --paper: #fff; --card: #f4f6f8;
  --good: #17692f; --bad: #b3261e; --bar: #6b93c9; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --faint: #9aa4ae; --line: #39414a; --paper: #14171a;
  --card: #1f242a; --good: #6fd28a; --bad: #ff8d85; } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1120px;
  margin: 0 auto; padding: 16px 20px 48px; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { margin-top: 36px; border-bottom: 1px solid var(--line); }
h3 { margin: 22px 0 8px; overflow-wrap: anywhere; }
h3::first-letter { text-transform: uppercase; }
h3.name::first-letter { text-transform: none; }
a { color: inherit; }
table { border-collapse: collapse; }
th, td { padding: 3px 18px 3px 0; text-align: left; vertical-align: top; }
th { color: var(--faint); font-weight: 600; white-space: nowrap; }
td.text { overflow-wrap: anywhere; }
.n { text-align: right; font-variant-numeric: tabular-nums; }
.faint, figcaption { color: var(--faint); }
.passed { color: var(--good); font-weight: 600; }
.failed { color: var(--bad); font-weight: 700; }
.scroll { max-height: 480px; overflow: auto; }
.bar { width: 200px; height: 10px; fill: var(--bar); }
.wall { display: flex; flex-wrap: wrap; gap: 8px; }
.case { background: var(--card); border-radius: 6px; padding: 8px; font-size: 12px; }
.case p { margin: 4px 0 0; width: 0; min-width: 100%; overflow-wrap: anywhere; }
figure { margin: 0; width: 120px; font-size: 11px; overflow-wrap: anywhere; }
figure p.words { color: var(--ink); margin: 2px 0 0; }
figure b { color: var(--ink); }
figure img { display: block; width: 120px; height: 120px; object-fit: contain; outline: 1px solid var(--line); }
.small img { image-rendering: pixelated; }
.overlaid figure, .overlaid figure img { width: 264px; height: auto; }
.centres { width: 192px; height: 192px; background: var(--card); fill: #3b78dd; }
figure.chart { width: 340px; font-size: 13px; }
.chart svg { width: 100%; height: 130px; background: var(--card); }
.chart .bars { fill: var(--bar); }
.chart polyline { fill: none; stroke-width: 1.5; vector-effect: non-scaling-stroke; }
.chart figcaption { display: flex; justify-content: space-between; }
"""

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Audit of {{ name }}</title>
"""

_BODY = """<body class="{{ look }}">
{% macro figure(row, key, heading="") %}
<figure><img src="{{ picture(row) }}" alt=""><figcaption>
{% if heading %}<b>{{ heading }}</b><br>{% endif %}<span class="key">{{ key }}</span>
{%- if words(row) %}<p class="words">{{ words(row) }}</p>{% endif %}</figcaption></figure>
{% endmacro %}
{% macro spreads(table) %}
<table><tr><th>{% for heading in ("least", "5%", "median", "95%", "most") %}<th class="n">{{ heading }}{% endfor %}
{% for heading, values in table.items() %}
<tr><th>{{ heading }}{% for value in values.values() %}<td class="n">{{ value | round(2) | number }}{% endfor %}
{% endfor %}
</table>
{% endmacro %}
<h1>Audit of {{ name }}</h1>
<p class="faint">{{ splits.values() | sum | counted("image") }}
{%- if shape %} of {{ shape[2] }}&times;{{ shape[1] }}{% endif %},
{{ classes | length | counted("class", "classes") }}. Made by pixmill {{ version }}.</p>

<h2 id="checklist">Checklist</h2>
<table>
{% for check in audit.checks %}
{% set state = {true: "passed", false: "failed", none: "skipped"}[check.passed] %}
<tr><td class="{{ state }}">{{ state }}<th>{{ check.name }}<td class="text">{{ check.detail }}
{% endfor %}
</table>

<h2 id="findings">Findings</h2>
{% if sections %}
<table>
{% for section in sections %}
<tr><td class="n">{{ section.count | number }}<td><a href="#{{ section.id }}">{{ section.title }}</a>
{% endfor %}
</table>
{% if audit.csv %}
<p><code>{{ audit.csv.name }}</code> lists {{ audit.findings.images | counted("image") }}. Delete the rows of those that
should stay, and pass it to <code>pixmill edit --exclude</code>, or to <code>convert</code>.
Of each pair below, it lists the left image.</p>
{% endif %}
{% else %}
<p>No duplicates and no suspect images.</p>
{% endif %}
{% for note in audit.notes %}<p class="faint">Note: {{ note }}.</p>{% endfor %}
{% if audit.model %}
<p class="faint">Labels were checked with {{ audit.model }}.</p>
{% elif classes and kind.is_the_label %}
<p class="faint">Add <code>--check-labels</code> to look for wrong labels too.</p>
{% endif %}
{% for section in sections %}
<h3 id="{{ section.id }}">{{ section.title }} <span class="faint">
{%- if section.count > section.cases | length %}the first {{ section.cases | length }} of {% endif %}
{{ section.count | number }}</span></h3>
<div class="wall">
{% for found, row, other in section.cases %}
<div class="case"><div class="wall">
{{ figure(row, found.key, found.split ~ (": " ~ found.label if found.label else "")) }}
{% if other >= 0 %}
{{ figure(other, found.other_key, found.other_split ~ (": " ~ found.other_label if found.other_label else "")) }}
{% endif %}
</div><p>{{ found.detail }}</p></div>
{% endfor %}
</div>
{% endfor %}
{% if lesser_doubts %}
<h3 id="lesser-doubts">lesser doubts <span class="faint">not in the CSV</span></h3>
<div class="wall">
{% for doubt, row in lesser_doubts %}
<div class="case">{{ figure(row, doubt.key, doubt.split ~ ": " ~ doubt.label) }}
<p>may be {{ doubt.rival }} ({{ "%.0f%%" % (100 * doubt.rival_chance) }})</p></div>
{% endfor %}
</div>
{% endif %}

{% set bare = kind.tally.bare %}
{% if classes or kind.label_serves %}
<h2 id="classes">{{ kind.tally.title }}</h2>
{% set tallies = box_counts or target_counts | default(class_counts) %}
{% set first = splits | first %}
{% if imbalance %}
<p>In {{ first }}, the largest class is {{ "%.2f" % imbalance }} times the size of the smallest. With the weights,
each class counts alike in a loss.</p>
{% endif %}
<div class="scroll"><table>
<tr><th class="n">id<th>class{% for split in splits %}<th class="n">{{ split }}{% endfor %}
<th class="n">{{ "weight" * kind.balances }}<th>
{% set largest = tallies[first] | max | default(1) or 1 %}
{% for class in classes[:most_classes] %}
{% set id = loop.index0 %}
<tr><td class="n">{{ id }}<td class="text class">{{ class }}</td>
{% for counts in tallies.values() %}<td class="n">{{ counts[id] | number }}{% endfor %}
<td class="n">{{ ("%.3f" % class_weights[id]) * kind.balances }}
<td><svg class="bar"><rect height="10" width="{{ (200 * tallies[first][id] / largest) | round(1) }}"/></svg>
{% endfor %}
{% if unlabelled.values() | sum %}
<tr><td class="n">-1<td>{{ bare }}{% for count in unlabelled.values() %}<td class="n">{{ count | number }}{% endfor %}
{% endif %}
</table></div>
{% if classes | length > most_classes %}<p class="faint"><code>--json</code> gives the other classes.</p>{% endif %}
{% endif %}

{% if pixel_shares is defined %}
<h2 id="pixels">Pixels by class</h2>
<div class="scroll"><table>
<tr><th>class{% for split in splits %}<th class="n">{{ split }}{% endfor %}<th>
{% for class in classes[:most_classes] + ["(ignored, and padding)"] %}
{% set id = -1 if loop.last else loop.index0 %}
<tr><td class="text class">{{ class }}</td>
{% for shares in pixel_shares.values() %}<td class="n">{{ "%.3f" % (100 * shares[id]) }}%{% endfor %}
<td><svg class="bar"><rect height="10" width="{{ (200 * pixel_shares[splits | first][id]) | round(1) }}"/></svg>
{% endfor %}
</table></div>
{% endif %}

{% if target_histograms is defined %}
<h2 id="targets">Histograms of the {{ kind.plural }}</h2>
<div class="wall">
{% for title, chart in target_histograms.items() %}{% set most = chart.counts | max %}
<figure class="chart"><svg class="bars" viewBox="0 0 {{ chart.counts | length }} 1"
  preserveAspectRatio="none" role="img">
{% for count in chart.counts %}{% set height = (count / most) | round(3) %}
<rect x="{{ loop.index0 }}.05" y="{{ (1 - height) | round(3) }}" width="0.9" height="{{ height }}"/>
{% endfor %}
</svg><figcaption><span>{{ "%.6g" % chart.min }}</span><b>{{ title }}, median {{ "%.6g" % chart.median }}</b>
<span>{{ "%.6g" % chart.max }}</span></figcaption></figure>
{% endfor %}
</div>
{% endif %}

{% if boxes %}
<h2 id="boxes">Boxes</h2>
<div class="wall"><div>
{{ spreads({"per image": boxes.per_image, "width": boxes.width, "height": boxes.height,
  "width / height": boxes.aspect}) }}
<p>Sizes are in stored pixels. {{ boxes.tiny | counted("box has", "boxes have") }} a side below
{{ boxes.tiny_below }}.</p>
</div><figure>
{% set most = boxes.centres | map("max") | max %}
<svg class="centres" viewBox="0 0 {{ boxes.centres | length }} {{ boxes.centres | length }}" role="img">
{% for line in boxes.centres %}{% set y = loop.index0 %}{% for count in line %}
<rect x="{{ loop.index0 }}" y="{{ y }}" width="1" height="1" opacity="{{ (count / most) | round(2) }}"/>
{% endfor %}{% endfor %}
</svg><figcaption>where their centres lie</figcaption></figure></div>
{% endif %}

<h2 id="levels">Channel histograms</h2>
<div class="wall">
{% for split, channels in histograms.items() %}
<figure class="chart"><svg viewBox="0 0 255 100" preserveAspectRatio="none"
  role="img" aria-label="Levels in {{ split }}">
{% for counts in channels %}
<polyline stroke="{{ ('#d9453d', '#2f9e4f', '#3b78dd')[loop.index0] if loop.length == 3 else '#888' }}"
  points="{{ counts | curve(channels) }}"/>
{% endfor %}
</svg><figcaption><span>0</span><b>{{ split }}</b><span>255</span></figcaption></figure>
{% endfor %}
</div>

{% if original_sizes %}
<h2 id="sizes">Original sizes</h2>
{{ spreads({"width": original_sizes.width, "height": original_sizes.height, "width / height": original_sizes.aspect}) }}
<p>Most common: {% for size, count in original_sizes.common.items() %}
{{ size }} ({{ count | number }}){{ ". " if loop.last else ", " }}{% endfor %}
{{ original_sizes.enlarged | counted("image was", "images were") }} enlarged.</p>
{% endif %}

<h2 id="rejects">Rejects</h2>
{% if rejects %}
<table>
{% for reason, count in rejects.items() %}<tr><td class="n">{{ count | number }}<td>{{ reason }}{% endfor %}
</table>
<p class="faint">The dataset's <code>rejects.csv</code> names each.</p>
{% else %}
<p>No image was rejected.</p>
{% endif %}

<h2 id="samples">Samples</h2>
{% for class in samples %}
{% if class.name or bare %}
<h3 class="name"><span class="faint">{{ class.id }}</span> {{ class.name or bare }}</h3>
{% endif %}
<div class="wall">{% for row in class.rows %}{{ figure(row, keys[row]) }}{% endfor %}</div>
{% endfor %}
{% if classes | length > most_sampled %}<p class="faint">These are the first {{ most_sampled }} classes.</p>{% endif %}
</body>
</html>
"""

PAGE = f"{_HEAD}<style>{_STYLE}</style>\n{_BODY}"
