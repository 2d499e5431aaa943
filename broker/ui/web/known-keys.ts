// The keys that editors suggest. The broker decides what is valid; any key can be typed.

import type { KnownKeys } from "./components/arguments-field";

export const OPERATOR_POLICY_KEYS: KnownKeys = {
  "message-ttl": "number",
  expires: "number",
  "max-length": "number",
  "max-length-bytes": "number",
  overflow: "string",
  "delivery-limit": "number",
};

/** Set by a policy under these names, or by a queue's arguments with `x-` before them. */
const QUEUE_FEATURES: KnownKeys = {
  ...OPERATOR_POLICY_KEYS,
  "dead-letter-exchange": "string",
  "dead-letter-routing-key": "string",
  "delayed-retry-type": "string",
  "delayed-retry-min": "number",
  "delayed-retry-max": "number",
  "consumer-timeout": "number",
  "queue-mode": "string",
};

export const QUEUE_TYPES = ["classic", "quorum"];

export const QUEUE_ARGUMENTS: KnownKeys = {
  ...Object.fromEntries(Object.entries(QUEUE_FEATURES).map(([key, type]) => [`x-${key}`, type])),
  "x-max-priority": "number",
  "x-single-active-consumer": "boolean",
};

export const EXCHANGE_ARGUMENTS: KnownKeys = { "alternate-exchange": "string" };

export const POLICY_KEYS: KnownKeys = {
  ...QUEUE_FEATURES,
  ...EXCHANGE_ARGUMENTS,
  "federation-upstream": "string",
  "federation-upstream-set": "string",
};

export const MESSAGE_PROPERTIES: KnownKeys = {
  content_type: "string",
  content_encoding: "string",
  priority: "number",
  correlation_id: "string",
  reply_to: "string",
  expiration: "string",
  message_id: "string",
  timestamp: "number",
  type: "string",
  user_id: "string",
  app_id: "string",
};
