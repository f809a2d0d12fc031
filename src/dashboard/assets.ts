const style = `
:root { color-scheme: light dark;
  --page: light-dark(#f7f7f5, #14161a); --card: light-dark(#fff, #1c1f25); --line: light-dark(#e0e0dc, #30343d);
  --text: light-dark(#1d2025, #e4e6ea); --muted: light-dark(#62676f, #9ba1ac); --blue: light-dark(#2462c9, #74a7f7);
  --green: light-dark(#1c7f4a, #56c288); --red: light-dark(#c2352b, #f28078); --amber: light-dark(#a86400, #e6ab4c);
  --violet: light-dark(#7446c4, #b295f0); --teal: light-dark(#0d7d86, #55c3cc); --grey: light-dark(#b9bcc2, #565c68) }
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--text); font: 14px/1.5 system-ui, sans-serif }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; padding: 12px 24px; background: var(--card); border-bottom: 1px solid var(--line) }
nav a { color: var(--muted) } nav a[aria-current=page] { color: var(--text); font-weight: 600 } #stale { color: var(--red) }
header, main { max-width: 1400px; margin: 0 auto; padding: 0 24px } main { padding-bottom: 32px }
h1 { font-size: 20px; margin: 20px 0 10px } h2 { font-size: 15px; margin: 0 0 8px } h3 { font-size: 13px; margin: 0 }
h1, h2, p, td { overflow-wrap: anywhere } a { color: var(--blue); text-decoration: none } a:hover { text-decoration: underline }
section { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: 14px 16px; margin-bottom: 16px; overflow-x: auto }
form { display: flex; flex-wrap: wrap; gap: 12px; align-items: end; margin-bottom: 16px } label { display: grid; color: var(--muted); font-size: 12px }
input, select, button { height: 32px; padding: 0 10px; font: 14px system-ui, sans-serif; color: var(--text); background: var(--card); border: 1px solid var(--line); border-radius: 6px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th { text-align: left; color: var(--muted); font-size: 12px; font-weight: 500; white-space: nowrap }
th, td { padding: 5px 16px 5px 0; vertical-align: top } td { border-top: 1px solid var(--line) }
.story td:not(:last-child) { white-space: nowrap } .muted { color: var(--muted) } main > p { margin-top: 0 }
.columns { display: grid; grid-template-columns: minmax(0, 1fr) 360px; gap: 16px; align-items: start }
@media (max-width: 1000px) { .columns { display: flex; flex-direction: column-reverse; align-items: stretch } }
.finding { border-left: 3px solid var(--amber); padding-left: 12px; margin: 12px 0 } .finding p { margin: 4px 0 }
.badge { color: var(--tone); border: 1px solid; border-radius: 10px; padding: 0 8px; font-size: 12px; font-weight: 400; white-space: nowrap }
.succeeded { --tone: var(--green) } .failed { --tone: var(--red) } .running, .open { --tone: var(--blue) }
.timedOut, .parked { --tone: var(--amber) } .cancelled, .terminated { --tone: var(--muted) }
.queue { --tone: var(--grey) } .backoff { --tone: color-mix(in srgb, var(--red) 22%, var(--card)) }
.timer { --tone: color-mix(in srgb, var(--blue) 28%, var(--card)) } .signal { --tone: var(--violet) } .child { --tone: var(--teal) } .beat { --tone: var(--text) }
svg rect, svg path { fill: var(--tone) } svg text { fill: var(--text); font-size: 12px } svg text.muted { fill: var(--muted); font-size: 11px }
svg a text { fill: var(--blue) } svg line { stroke: var(--line) } .picture { width: 100%; min-width: 640px; display: block }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin: 8px 0 0; color: var(--muted); font-size: 12px } .legend span { display: flex; gap: 5px; align-items: center }
`

/** Reloads the page's content every two seconds, unless the page is hidden or text is selected. */
const refresh = `
async function refresh() {
  if (document.hidden || !getSelection().isCollapsed) return
  const text = await fetch(location.href).then((reply) => reply.text(), () => undefined)
  document.getElementById("stale").hidden = text !== undefined
  const [shown, next] = [document, new DOMParser().parseFromString(text ?? "", "text/html")].map((page) => page.querySelector("main"))
  if (next && next.innerHTML !== shown.innerHTML) shown.replaceWith(next)
}
const later = () => setTimeout(() => refresh().finally(later), 2000)
later()
`

/** The static files by their paths, each with its media type. */
export const assets: ReadonlyMap<string, readonly [type: string, content: string]> = new Map([
  ["/style.css", ["text/css", style]],
  ["/refresh.js", ["text/javascript", refresh]]
])
