import type { OutboundMessage, Reopening, Write } from "../store/writes.ts"

const sum = <A>(items: ReadonlyArray<A>, size: (item: A) => number): number => {
  let total = 0
  for (const item of items) total += size(item)
  return total
}

const ofText = (text: string | null | undefined): number => text?.length ?? 0
const ofMessage = ({ message }: OutboundMessage): number => message.length
const ofReopening = ({ event, outcome }: Reopening): number => event.length + outcome.length

/** About how many bytes of data a write holds. It counts characters, which takes no pass over them. */
export const sizeOf = (write: Write): number => {
  switch (write._tag) {
    case "CreateRun":
      return write.event.length + ofText(write.message?.message)
    case "AdvanceRun":
      return (
        sum(write.events, ofText) +
        sum(write.addTasks, ({ spec }) => spec.length) +
        sum(write.outbox, ofMessage) +
        sum(write.entries ?? [], ({ value }) => value.length) +
        ofText(write.ending?.outcome) +
        ofText(write.successor?.event)
      )
    case "EndRun":
      return write.ending.outcome.length + sum(write.outbox, ofMessage) + ofText(write.successor?.event)
    case "ReopenRun":
      return ofReopening(write) + sum(write.descendants, ofReopening)
    case "Post":
    case "EndTask":
      return write.message.length
    case "Beat":
      return write.progress.length
    case "AppendToFeed":
      return write.text.length
    case "EndTrial":
    case "DeferTask":
    case "BeginPause":
    case "EndPause":
    case "SaveWorker":
    case "WakeParked":
    case "SettleReceipt":
    case "DismissRun":
    case "PurgeRun":
    case "Follow":
      return 0
  }
}
