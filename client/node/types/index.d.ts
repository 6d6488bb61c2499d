// Durations are milliseconds. Times are milliseconds since the epoch, as Date.now() gives them.
/// <reference lib="esnext.disposable" />

/** The quantity of each meter, for a budget. */
export type Usage = Readonly<Record<string, number>>;
export type Amount = number | Usage;
export type Dimensions = Readonly<Record<string, string>>;
/** Up to 8 quotas with their amounts. One may be a budget with usage. */
export type Demands = readonly (readonly [quota: Quota | string, amount: Amount])[];
/** An idempotency key of 1 to 1,024 bytes. */
export type Key = string | Uint8Array;
export type State = "held" | "committed" | "released" | "expired";

export interface ConnectOptions {
  /** By default $ALLOT_SOCKET, else the daemon's own default. */
  socket?: string | undefined;
  /** The trust domain. By default $ALLOT_DOMAIN, else the caller's own. */
  domain?: string | undefined;
  /** How long a call waits for a daemon that is behind, before it rejects with Busy. By default 2,000. */
  patience?: number | undefined;
  /** With no daemon, query the segment that one left behind. */
  allowStale?: boolean | undefined;
}

export interface ReserveOptions {
  /** When the daemon expires the hold. By default 30,000. */
  ttl?: number | undefined;
  /** How long to queue for room. It may be Infinity. */
  wait?: number | undefined;
  /** Ends a wait. The call then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  key?: Key | undefined;
  /** If the key's reservation was released or has expired, make another. */
  reserveAgain?: boolean | undefined;
  /** Also expire as soon as this process ends. */
  bindToProcess?: boolean | undefined;
  /** With usage: what chooses its prices. */
  dimensions?: Dimensions | undefined;
}

/** Where one name of a call stands, at the level of its path that has the least left. */
export interface Limit {
  /** For a rate, its burst. */
  readonly limit: number;
  readonly remaining: number;
  /** The end of its window, or when its bucket is full again. */
  readonly resetsAt: number | null;
}

/** What a consume or a free left. */
export interface Balance {
  readonly available: number;
  readonly version: number;
  readonly replayed: boolean;
  /** Empty after a free. */
  readonly limits: readonly Limit[];
}

export interface QuotaUsage {
  readonly limit: number;
  readonly committed: number;
  readonly reserved: number;
  /** The least along the name's path. */
  readonly available: number;
  readonly version: number;
  readonly updatedAt: number | null;
  readonly resetsAt: number | null;
  /** The daemon's last sign of life. */
  readonly asOf: number;
  /** Every usage event that was accepted before this is counted. */
  readonly meteredAsOf: number | null;
  readonly queueLength: number;
  /** True with no live daemon: holds are not expiring and windows are not turning. */
  readonly stale: boolean;
}

/** A name that Client.quota has resolved. It stays good across reloads and restarts. */
export interface Quota {
  readonly name: string;
}

/** A reservation. It stands until it is committed, released or dropped, or expires. */
export interface Hold extends AsyncDisposable {
  readonly id: string;
  /** As of this object's last call. */
  readonly state: State;
  /** Null if it was found ended. */
  readonly expiresAt: number | null;
  /** The least that any level of the first quota had left. */
  readonly available: number;
  readonly version: number;
  /** One for each name, as the reserve left them. */
  readonly limits: readonly Limit[];
  /** Whether its key had been used. It may then have been committed. */
  readonly replayed: boolean;
  /** Whether its commit came after it had expired, and was taken. */
  readonly charged: boolean;

  /** Spends the whole hold, or these amounts in the reserve's order, and gives the rest back. */
  commit(...used: Amount[]): Promise<void>;
  /** Says how much is used so far. If the hold expires, that much is committed. */
  progress(...used: Amount[]): Promise<void>;
  release(): Promise<void>;
  /** Moves the deadline to `ttl` from now. */
  extend(ttl: number): Promise<void>;
  /**
   * Cleans up, and never rejects. It releases the hold unless that has ended, or was found, replayed or
   * detached. One that has reported progress expires instead.
   */
  drop(): Promise<void>;
  /** Makes `drop` leave it standing, and returns its id. */
  detach(): string;
}

export interface Client extends AsyncDisposable {
  /** A name works wherever a Quota does, and is a little slower. */
  quota(name: string): Quota;
  reserve(quota: Quota | string, amount: Amount, options?: ReserveOptions): Promise<Hold>;
  /** Holds all of the amounts, or none. */
  reserve(demands: Demands, options?: ReserveOptions): Promise<Hold>;
  /** Spends at once, with no hold. */
  consume(quota: Quota | string, amount: Amount, options?: ReserveOptions): Promise<Balance>;
  /** Gives committed capacity back, durably. */
  free(quota: Quota | string, amount: number, options?: { key?: Key | undefined }): Promise<Balance>;
  query(quota: Quota | string): Promise<QuotaUsage>;
  /** Any process's reservation, held or ended. */
  find(id: string): Promise<Hold>;
  findByKey(firstQuota: Quota | string, key: Key): Promise<Hold>;
  /** Resolves once every call that has resolved so far is on disk. */
  sync(options?: { signal?: AbortSignal | undefined }): Promise<void>;
  /** Ends this client's waits, and lets go of the daemon. Holds stay good. */
  close(): Promise<void>;
}

export function connect(options?: ConnectOptions): Promise<Client>;

/** Joins the parts with slashes, and escapes them so that each stays one part. Use it for users' text. */
export function quotaName(...parts: string[]): string;

/** Anything that Allot did not do. Later releases may add statuses. */
export class AllotError extends Error {
  constructor(message?: string);
  /** Such as "exhausted". */
  readonly status: string;
  /** The level that refused, if one did. */
  readonly quota: string | null;
  /** What that level has left. */
  readonly available: number;
  /** Until the same request would fit if nothing else happened. Null if it never would. */
  readonly retryAfter: number | null;
  readonly queueLength: number;
  /** From 1: the place that this request had, or would have had. */
  readonly queuePosition: number;
  /** For Elsewhere: the host that serves this quota. */
  readonly home: string | null;
  /** What lies behind the status, such as "disk_full". */
  readonly reason: string | null;
  /** One for each name of the call, if a level refused. */
  readonly limits: readonly Limit[];
}

/** The answer is no, and nothing has changed. */
export class Refused extends AllotError {}
/** A malformed name, id, amount, duration or key. */
export class Invalid extends AllotError {}
/** No live daemon, a full disk or a closed client. After a sync or a free, the outcome is unknown. */
export class Unavailable extends AllotError {}
/** The daemon did not catch up within the client's patience. */
export class Busy extends Unavailable {}
export class Exhausted extends Refused {}
export class NeverFits extends Refused {}
export class UnknownQuota extends Refused {}
export class UnknownReservation extends Refused {}
export class KeyConflict extends Refused {}
export class AlreadyCommitted extends Refused {}
export class AlreadyReleased extends Refused {}
export class Expired extends Refused {}
export class ExceedsHold extends Refused {}
export class ExceedsUsage extends Refused {}
export class TableFull extends Refused {}
export class Forbidden extends Refused {}
export class Elsewhere extends Refused {}
export class Unpriced extends Refused {}
