// The parts of the relay's answers that the console reads.

type AgoraRecord = import("agora-relay").AgoraRecord;

/** `build.js` fills it in. */
declare const COMMENTS_CSS: string;

interface Lookup {
  records: AgoraRecord[];
  flags: Record<string, string[]>;
  gone: Record<string, string>;
  unknown: string[];
  deferred: string[];
}

interface TopicList {
  topics: import("agora-relay").TopicSummary[];
  next_cursor?: string;
}

interface Rejection {
  at: string;
  reason: string;
  message: string;
  source: string;
  address: string | null;
  "topic/key": string | null;
  author: string | null;
}

interface Witness {
  url: string;
  vkey: string;
  state: "in-step" | "catching-up" | "failing" | "conflict";
  cosignatures: number;
  cosigned_at: string | null;
  error: string | null;
  conflicts: string[];
}

interface Peer {
  url: string;
  state: "catching-up" | "in-step" | "differs" | "unreachable";
  compared_at: string | null;
  upstream: boolean;
  direction: "both" | "pull" | "push";
  topics: string[];
  reasons: string[];
  pulled: number;
  pushed: number;
  withheld: number;
  gone: number;
  refused: number;
}

interface Bounds {
  max_age_secs: number | null;
  max_count: number | null;
  max_bytes: number | null;
}

interface Retention extends Bounds {
  pin_by_kind: string[] | null;
  by_kind?: Record<string, Bounds>;
  store_max_bytes: number | null;
}

interface ContentSchema {
  "content/schema": string;
  source: "built-in" | "operator";
  schema?: object;
}

interface Publication {
  state: "not-requested" | "pending" | "blocked" | "forwarded" | "rejected-permanent";
  reason?: string;
  message?: string;
  attempts: number;
}

interface StuckPublication extends Publication {
  "record/id": string;
  "topic/key": string;
}

interface Tally {
  records: number;
  bytes: number;
}

interface AclRule {
  topic: string;
  authors: string[] | null;
  kinds: string[] | null;
  schemas: string[] | null;
  read: "public" | "token";
}

/** As a token holder gets them. */
interface Rules {
  topic_acl: { rules: AclRule[]; blocked_authors: { count: number } };
  authority_roots: {
    trusted_councils: string[];
    trusted_moderators: string[];
    vault_issuers: string[];
    revoked: { count: number };
  };
  strict_gates: { strict_parent_refs: boolean; clock_skew_secs: number; scoped_claims: boolean };
  client_auth: { required: boolean };
  retention: { max_bytes: number | null };
}

/** As the operator gets it. */
interface Status {
  status: "ok" | "degraded";
  causes: string[];
  attention: string[];
  relay_id: string;
  relay_key: string;
  role: string;
  backend: string;
  version: string;
  time: string;
  uptime_secs: number;
  caller: { rights: "anonymous" | "named" | "client" | "operator" };
  /** This, `activity`, `outbox` and `vault` are left out for strangers. */
  storage: Tally & {
    topics: number;
    disk_bytes: number;
    disk?: { free_bytes: number };
    largest_topics?: import("agora-relay").TopicSummary[];
  };
  activity: {
    stored: number;
    duplicates: number;
    refused: Record<string, number>;
    subscribers: number;
    sweeps: number;
    evicted: Tally;
    last_sweep: { at: string; seconds: number; evicted: Tally; error: string | null } | null;
  };
  outbox: {
    pending: number;
    blocked: number;
    forwarded: number;
    rejected_permanent: number;
    oldest_pending_at: string | null;
  };
  vault: { entries: number; bytes: number };
  passport: { state: string };
  peers?: Peer[];
  witnesses?: Witness[];
  witness_vkey?: string;
  operator_visibility: Rules;
  transport:
    | { name: "matrix"; connected: boolean; details: MatrixStatus | null }
    | { name: "mirror"; connected: boolean }
    | null;
}

interface MatrixStatus {
  user_id: string | null;
  synced_at: string | null;
  rooms: Record<string, number>;
  missing?: string[];
  rejected_carriers: number;
  deferred_carriers: number;
}

interface Room {
  room: number;
  revision: number;
  "topic/key": string;
  alias: string;
  room_id: string | null;
  state: string;
  reason: string | null;
  trouble: string | null;
  controllers?: string[];
  missing_events: number;
  accepted_missing_events: number;
  gap_since: string | null;
  hold: { kind: "waiting" | "over-ceiling" | "implausible"; not_before: string | null } | null;
  pending_publications: number;
  blocked_publications: number;
}

interface AuditEntry {
  at: string;
  actor: string;
  action: string;
  reason: string | null;
  before: Room;
}
