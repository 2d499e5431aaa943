// The parts of the API's answers that the pages show.

export type Arguments = Record<string, unknown>;

export interface Details {
  rate: number;
  /** Newest first, and only there when history was asked for. */
  samples?: { sample: number; timestamp: number }[];
}

/** Figures, each with its rate and history beside it. */
export type Measured<Name extends string> = { [N in Name]?: number } & {
  [N in Name as `${N}_details`]?: Details;
};

export type Lengths = Measured<"messages" | "messages_ready" | "messages_unacknowledged">;
export type MessageStats = Measured<
  "publish" | "confirm" | "deliver_get" | "ack" | "redeliver" | "publish_in" | "publish_out"
>;

export interface Traffic {
  message_stats?: MessageStats;
}

export interface ListPage<Row> {
  items: Row[];
  page: number;
  page_count: number;
  filtered_count: number;
  total_count: number;
}

export interface Overview extends Traffic {
  cluster_name: string;
  product_version: string;
  queue_totals: Lengths;
  object_totals: Record<"connections" | "channels" | "exchanges" | "queues" | "consumers", number>;
  listeners?: { protocol: string; ip_address: string; port: number }[];
}

export interface Watermarks {
  mem_used: number;
  mem_limit: number;
  mem_alarm: boolean;
  disk_free: number;
  disk_free_limit: number;
  disk_free_alarm: boolean;
}

export interface Node extends Watermarks {
  name: string;
  uptime: number;
}

export interface Scoped {
  vhost: string;
  name: string;
}

interface Declared extends Scoped, Traffic {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Arguments;
  policy?: string | null;
}

export type Paging = Record<"alpha" | "beta" | "gamma" | "delta", number>;

export interface Queue extends Declared, Lengths {
  exclusive: boolean;
  state?: string;
  consumers?: number;
  consumer_details?: Consumer[];
  message_bytes?: number;
  messages_parked?: number;
  operator_policy?: string | null;
  effective_policy_definition?: Arguments;
  paging?: Paging;
  oldest_message_age_ms?: number | null;
}

export interface Exchange extends Declared {
  internal: boolean;
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Arguments;
  properties_key: string;
}

export interface Consumer {
  consumer_tag: string;
  queue: Scoped;
  channel_details: { name?: string };
  ack_required: boolean;
  exclusive: boolean;
  active: boolean;
  prefetch_count: number;
  arguments: Arguments;
}

export interface Connection extends Scoped, Measured<"recv_oct" | "send_oct"> {
  user: string;
  state?: string;
  protocol: string;
  ssl: boolean;
  channels: number;
  auth_mechanism: string;
  timeout: number;
  frame_max: number;
  connected_at: number;
  client_properties?: { connection_name?: unknown };
}

export interface Channel extends Scoped, Traffic {
  user: string;
  state?: string;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  connection_details: { name: string };
  consumer_details?: Consumer[];
}

export interface User {
  name: string;
  tags: string[];
  password_hash?: string;
}

export interface Permission {
  user: string;
  vhost: string;
  /** Only topic permissions have an exchange, and only the others have `configure`. */
  exchange?: string;
  configure?: string;
  write: string;
  read: string;
}

export interface Vhost extends Lengths, Traffic {
  name: string;
  description?: string;
  tags?: string[];
  default_queue_type?: string;
  protected_from_deletion?: boolean;
}

export interface Policy extends Scoped {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Arguments;
}

export interface Message {
  id: string;
  enqueued_ms: number;
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: { headers?: Arguments };
  payload: string;
  payload_bytes: number;
  payload_encoding: "string" | "base64";
}

export interface MessageFilter {
  body?: string;
  routing_key?: string;
  headers?: Arguments;
  from_ms?: number;
  until_ms?: number;
}

export interface Job {
  id: number;
  kind: "move" | "delete" | "backup";
  state: "running" | "done" | "failed" | "cancelled";
  error: string | null;
  vhost?: string;
  queue?: string;
  done: number;
  total: number;
  unit: "messages" | "bytes";
  affected: number;
  kept: number;
}

export interface Storage
  extends Measured<"log_files" | "log_bytes" | "live_bytes" | "cached_bytes">,
    Measured<"appended_bytes" | "written_bytes" | "writes" | "checkpoints" | "compactions"> {
  io: string;
  data_directory: string;
  segment_bytes: number;
  recycled_segments: number;
  damaged_records: number;
  rebuilds: number;
  replayed_bytes: number;
  sync_latency: Measured<"p50_us" | "p90_us" | "p99_us" | "max_us">;
  damage: { path: string; offset_bytes: number; length_bytes: number }[];
}
