import * as Pgp from "effect-pulse/Pgp"

declare const key: Pgp.Key

Pgp.decrypt({ key, signedBy: [key, key] })
Pgp.decrypt({ key, unsigned: true })
// @ts-expect-error It must be told whose files to accept.
Pgp.decrypt({ key })
// @ts-expect-error A missing key must not turn the check off.
Pgp.decrypt({ key, signedBy: undefined })
// @ts-expect-error The two options contradict each other.
Pgp.decrypt({ key, signedBy: key, unsigned: true })
