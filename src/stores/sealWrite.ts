// Encrypts the texts of a write. Each text is tied to its run's key, and to its place in that run.
import type { KeyedCipher } from "../encryption/cipher.ts"
import type { EntryRow } from "../runtime/engine/store/Store.ts"
import { formatAt, placeOf } from "../runtime/engine/store/values.ts"
import type {
  CreateRun,
  Ending,
  NewMessage,
  OutboundMessage,
  Reopening,
  Write
} from "../runtime/engine/store/writes.ts"
import { withKeys } from "./keyHolders.ts"

/** A write as an encrypted store keeps it. */
export const sealWrite = (cipher: KeyedCipher, write: Write): Write => {
  const key = write._tag === "CreateRun" ? write.run.key : "key" in write ? write.key : ""
  const seal = (text: string, place: string, owner = key): string => cipher.seal(text, owner, formatAt(place), place)
  const ofEnding = (ending: Ending): Ending => ({ ...ending, outcome: seal(ending.outcome, placeOf.detail(true)) })
  const ofMessage = <A extends NewMessage>(sent: A, to = key): A => ({
    ...sent,
    message: seal(sent.message, placeOf.message(sent.signal), to)
  })
  const ofOutbound = (sent: OutboundMessage): OutboundMessage => ofMessage(sent, sent.key)
  const ofEntry = (entry: EntryRow, owner = key): EntryRow =>
    entry.kind === "label" ? entry : { ...entry, value: seal(entry.value, placeOf.entry(entry), owner) }
  const ofReopening = <A extends Reopening>(run: A): A => ({
    ...run,
    event: seal(run.event, placeOf.event(run.position), run.key)
  })
  switch (write._tag) {
    case "CreateRun":
      return {
        ...write,
        event: seal(write.event, placeOf.event(0)),
        message: write.message && ofMessage(write.message),
        entries: write.entries?.map((entry) => ofEntry(entry))
      }
    case "AdvanceRun":
      return {
        ...write,
        events: write.events.map((event, index) => seal(event, placeOf.event(write.position + index))),
        addTasks: write.addTasks.map((task) => ({ ...task, spec: seal(task.spec, placeOf.spec(task.id)) })),
        outbox: write.outbox.map(ofOutbound),
        entries: write.entries?.map((entry) => ofEntry(entry)),
        successor: write.successor && (sealWrite(cipher, write.successor) as CreateRun),
        parked: write.parked && seal(write.parked, placeOf.detail(false)),
        ending: write.ending && ofEnding(write.ending)
      }
    case "EndRun":
      return {
        ...write,
        ending: ofEnding(write.ending),
        outbox: write.outbox.map(ofOutbound),
        successor: write.successor && (sealWrite(cipher, write.successor) as CreateRun)
      }
    case "ReopenRun":
      return { ...ofReopening(write), descendants: write.descendants.map(ofReopening) }
    case "Post":
      return {
        ...ofMessage(write),
        entry: write.entry && ofEntry(write.entry),
        sender: write.sender && { ...write.sender, entry: ofEntry(write.sender.entry, write.sender.key) }
      }
    case "EndTask":
      return ofMessage(write)
    case "Beat":
      return { ...write, progress: seal(write.progress, placeOf.checkpoint(write.id)) }
    case "AppendToFeed":
      return { ...write, text: seal(write.text, placeOf.feedBatch(write.step, write.id, write.serial)) }
    case "SaveWorker":
      return { ...write, info: withKeys(write.info, cipher) }
    case "EndTrial":
    case "DismissRun":
    case "DeferTask":
    case "BeginPause":
    case "EndPause":
    case "PurgeRun":
    case "WakeParked":
    case "SettleReceipt":
    case "Follow":
      return write
  }
}
