"""The bar chart of docs/performance.md."""


def draw(path, costs):
    bars = sorted(costs.items(), key=lambda bar: bar[1])
    height = 52 + 30 * len(bars)
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="14">',
             f'<rect width="640" height="{height}" rx="8" fill="#fff"/>',
             '<text x="16" y="26" font-weight="bold">CPU per request of mixed traffic, in microseconds (less is better)</text>']
    for index, (name, cost) in enumerate(bars):
        y, width = 42 + 30 * index, 440 * cost / bars[-1][1]
        lines += [f'<text x="130" y="{y + 16}" text-anchor="end">{name}</text>',
                  f'<rect x="140" y="{y}" width="{width:.0f}" height="22" fill="{"#2563c9" if name in ("corral", "With Redis") else "#b4bac2"}"/>',
                  f'<text x="{148 + width:.0f}" y="{y + 16}">{cost:.1f}</text>']
    path.write_text('\n'.join([*lines, '</svg>\n']))
