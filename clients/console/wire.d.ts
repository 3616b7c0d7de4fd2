// The parts of the relay's answers that the console reads.

interface Subject {
  "resource/kind": string;
  "resource/id": string;
}

interface AgoraRecord {
  "record/id": string;
  "record/kind": string;
  "topic/key": string;
  "author/participant-id": string;
  "authored/at": string;
  "content/schema": string;
  content: Record<string, unknown>;
  "record/about"?: Subject[];
  "record/tags"?: string[];
  "record/parent"?: string;
  "record/supersedes"?: string;
  "record/policy"?: string;
  "relay/id": string;
  "relay/received-at": string;
  "relay/hops": number;
  signature: { "key/public"?: string; "key/delegation"?: { delegation_id: string } };
}

type Flag = "clock_skew" | "revoked" | "hidden" | "dangling";

interface Page {
  records: AgoraRecord[];
  flags: Record<string, Flag[]>;
  resume_cursor: string;
  next_cursor?: string;
  start_cursor?: string;
}

interface TopicSummary {
  "topic/key": string;
  count: number;
  bytes: number;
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
  topic_acl: { rules: AclRule[] };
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

interface Status {
  /** Only counted without a token. */
  attention: string[] | { count: number };
  relay_id: string;
  relay_key: string;
  role: string;
  backend: string;
  version: string;
  time: string;
  uptime_secs: number;
  caller: { rights: "anonymous" | "client" | "operator" };
  /** This, `activity`, `outbox` and `vault` are left out for strangers. */
  storage: Tally & { topics: number; disk_bytes: number };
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
  operator_visibility: Rules;
  transport:
    | { name: "matrix"; connected: boolean; details: MatrixStatus | null }
    | { name: "mirror"; connected: boolean; details: MirrorStatus }
    | null;
}

interface MirrorStatus {
  upstream: string;
  max_topics: number;
  topics: Record<string, Following>;
}

interface Following {
  live: boolean;
  trouble: string | null;
  pruned: number;
  started_over: number;
  refused: number;
  last_refusal: string | null;
}

interface MatrixStatus {
  user_id: string | null;
  synced_at: string | null;
  rooms: Record<string, number>;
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
