// An opencode plugin that sends its model requests by way of hotset.
// Here each request's real URL is known, whichever provider, login or config file it came from.

const API = /\/(messages|chat\/completions|responses)$/
const LOOPBACK = ["127.0.0.1", "localhost"]

export const Hotset = async (_, { proxy, unset, servicePort }) => {
  for (const name of unset) delete process.env[name]
  const direct = globalThis.fetch
  if (direct.hotset) return {}
  const routed = (input, init) => {
    const request = input instanceof Request ? input : undefined
    const url = URL.parse(request?.url ?? input)
    const headers = new Headers(init?.headers ?? request?.headers)
    const api = headers.has("x-opencode-session-id") && url?.pathname.match(API)
    // An AWS signature covers the body, which hotset changes.
    if (!api || headers.get("authorization")?.startsWith("AWS4")) return direct(input, init)
    // Two proxies in a row would both manage the conversation.
    if (LOOPBACK.includes(url.hostname) && url.port === servicePort) return direct(input, init)
    headers.set("x-hotset-url", url.href)
    const target = `${proxy}/v1/${api[1]}`
    return direct(request ? new Request(target, request) : target, { ...init, headers })
  }
  globalThis.fetch = Object.assign(routed, direct, { hotset: true })
  return {}
}
