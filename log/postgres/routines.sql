-- What follows the tables of schema.sql. It is run on a new store, and on one whose revision is below
-- kRevision in database.cc, so raise that with each change here, and keep each statement repeatable.

-- The other tables have a primary key. One with neither takes no update once it is published.
ALTER TABLE oncelog.store REPLICA IDENTITY FULL;

-- Neon's id for the branch, which a restore changes too. Null on any other PostgreSQL.
CREATE OR REPLACE FUNCTION oncelog.branch() RETURNS text LANGUAGE sql STABLE AS $$
  SELECT nullif(current_setting('neon.timeline_id', true), '')
$$;
-- Neon syncs no local file. Its commits wait for its storage, as for a synchronous standby.
CREATE OR REPLACE FUNCTION oncelog.durable() RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT current_setting('fsync') = 'on'
    OR (oncelog.branch() IS NOT NULL AND current_setting('synchronous_standby_names') = 'walproposer')
$$;

-- A dump that is restored gets other ids for its tables, or lies in another cluster.
CREATE OR REPLACE FUNCTION oncelog.identity() RETURNS text LANGUAGE sql AS $$
  SELECT concat_ws(' ', system_identifier, 'oncelog.store'::regclass::oid, oncelog.branch())
  FROM pg_control_system()
$$;
-- The cheap half of that, for a dump that is restored under open connections.
CREATE OR REPLACE FUNCTION oncelog.replaced(identity text) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT split_part(identity, ' ', 2) <> 'oncelog.store'::regclass::oid::text
$$;
CREATE OR REPLACE FUNCTION oncelog.timeline() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8);
EXCEPTION WHEN object_not_in_prerequisite_state OR feature_not_supported OR insufficient_privilege THEN
  RAISE 'it refuses pg_current_wal_lsn() or pg_walfile_name() (%), by which oncelog notices a promotion '
    'or a recovery. On Aurora, set rds.logical_replication to 1 and reboot the writer', SQLERRM;
END $$;
CREATE OR REPLACE FUNCTION oncelog.guarded() RETURNS boolean LANGUAGE sql AS $$
  SELECT current_setting('synchronous_standby_names') <> ''
$$;

-- Seals the store if it has gone back in time. The caller says what it knows to have been there.
CREATE OR REPLACE FUNCTION oncelog.admit(known_lineage text, seen bigint, seen_mark bigint, wrote bigint,
                              wrote_as bigint, seal_key bytea, seal text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  was oncelog.store := (SELECT s FROM oncelog.store s);
  why text;
BEGIN
  IF was.identity <> oncelog.identity() THEN
    why := 'it is a copy, as from a dump, an upgrade or a branch';
  ELSIF was.timeline <> oncelog.timeline() AND NOT was.guarded THEN
    why := 'it was promoted or recovered, and had no synchronous standby';
  -- A standby was running when its last commit was made, and a backup is started after that.
  ELSIF was.timeline <> oncelog.timeline() AND was.lineage <> known_lineage
      AND (pg_last_xact_replay_timestamp() > pg_postmaster_start_time()) IS NOT TRUE THEN
    why := 'it was recovered, or promoted with no sign that it had followed the primary';
  ELSIF was.lineage = known_lineage AND (
      (seen > 0 AND NOT EXISTS (
        SELECT FROM oncelog.feed WHERE last = seen AND chunk # writer = seen_mark))
      OR (wrote > 0 AND NOT EXISTS (
        SELECT FROM oncelog.feed WHERE chunk = wrote AND writer = wrote_as
        UNION ALL SELECT FROM oncelog.unplaced WHERE chunk = wrote AND writer = wrote_as))) THEN
    why := 'it lacks events that a server has acknowledged or read';
  END IF;
  IF why IS NOT NULL THEN
    INSERT INTO oncelog.entries VALUES (seal_key, convert_to(format(seal, why), 'UTF8'))
      ON CONFLICT DO NOTHING;
  END IF;
  UPDATE oncelog.store
    SET identity = oncelog.identity(), timeline = oncelog.timeline(), guarded = oncelog.guarded()
    WHERE (identity, timeline) <> (oncelog.identity(), oncelog.timeline());
END $$;

-- The next chunk's number. Its transaction holds the lock, shared, by which place() knows of it.
CREATE OR REPLACE FUNCTION oncelog.draw() RETURNS bigint LANGUAGE sql AS $$
  SELECT CASE WHEN pg_advisory_xact_lock_shared(1869505381, 3) IS NOT NULL THEN nextval('oncelog.chunks') END
$$;

-- Gives positions to the chunks that have committed, and returns the last. Only its callers wait
-- for each other. A run's later chunk has the higher number, since that is drawn under its lock.
CREATE OR REPLACE FUNCTION oncelog.place(OUT last_placed bigint, OUT mark bigint) LANGUAGE plpgsql AS $$
DECLARE
  -- This session has seen every chunk up to here placed. A long transaction keeps their dead rows.
  placed bigint := coalesce(nullif(current_setting('oncelog.placed', true), ''), '0');
  ended bigint := placed;
BEGIN
  BEGIN
    -- At a moment when no append is under way, every number that was drawn has come to its end.
    IF pg_try_advisory_xact_lock(1869505381, 3) THEN
      ended := coalesce(pg_sequence_last_value('oncelog.chunks'), 0);
      RAISE SQLSTATE 'OL002';  -- Which gives the lock back at once.
    END IF;
  EXCEPTION WHEN SQLSTATE 'OL002' THEN
  END;
  -- Through the index, since a backlog leaves the table long and empty.
  IF EXISTS (SELECT FROM oncelog.unplaced WHERE chunk > placed) THEN
    PERFORM pg_advisory_xact_lock(1869505381, 1);
    WITH taken AS (DELETE FROM oncelog.unplaced WHERE chunk > placed RETURNING *)
    INSERT INTO oncelog.feed
      SELECT (SELECT coalesce(max(last), 0) FROM oncelog.feed) + sum(events) OVER (ORDER BY chunk),
             chunk, events, writer
      FROM taken;
  END IF;
  PERFORM set_config('oncelog.placed', ended::text, false);
  SELECT last, chunk # writer INTO last_placed, mark FROM oncelog.feed ORDER BY last DESC LIMIT 1;
END $$;

DROP FUNCTION IF EXISTS oncelog.append(text, bytea, bigint, bytea[], bytea[], bytea[], bytea[], bytea[],
  bytea[], bytea[], bytea[], bigint[], bytea[], bytea[], bytea[]);
-- One group, whole or not at all. Runs and keys come sorted, so that locks are taken in one order.
-- It returns ('chunk', its number), or else each 'run' and 'key' that was not as expected, or 'shut'.
CREATE OR REPLACE FUNCTION oncelog.append(
  known_lineage text, seal_key bytea, writer_id bigint,
  runs bytea[], heads_before bytea[], heads_after bytea[],
  claimed bytea[], claimed_before bytea[], keys bytea[], values_after bytea[],
  event_runs bytea[], seqs bigint[], ids bytea[], types bytea[], bodies bytea[],
  replaced_runs bytea[], replaced_seqs bigint[], replacements bytea[])
RETURNS TABLE (what text, name bytea) LANGUAGE plpgsql AS $$
DECLARE
  moved bytea[];
  taken bytea[];
  drawn bigint := 0;
BEGIN
  IF NOT oncelog.durable() OR EXISTS (
      SELECT FROM oncelog.entries WHERE key = seal_key
      UNION ALL
      SELECT FROM oncelog.store WHERE lineage <> known_lineage OR oncelog.replaced(identity)) THEN
    RETURN QUERY SELECT 'shut', NULL::bytea;
    RETURN;
  END IF;
  BEGIN
    WITH tried AS (
      INSERT INTO oncelog.heads AS h SELECT * FROM unnest(runs, heads_after, heads_before)
      ON CONFLICT (run) DO UPDATE SET head = excluded.head, was = NULL WHERE h.head = excluded.was
      RETURNING run, was)
    SELECT array_agg(run) INTO moved
      FROM (SELECT unnest(runs) EXCEPT SELECT run FROM tried WHERE coalesce(was, '') = '') r (run);

    IF cardinality(claimed) > 0 THEN
      -- This locks each key, a free one too, and changes none.
      INSERT INTO oncelog.entries SELECT unnest(claimed)
        ON CONFLICT (key) DO UPDATE SET value = NULL WHERE false;
      SELECT array_agg(c.key) INTO taken FROM unnest(claimed, claimed_before) c (key, value)
        WHERE c.value IS DISTINCT FROM (SELECT e.value FROM oncelog.entries e WHERE e.key = c.key);
    END IF;
    IF moved IS NOT NULL OR taken IS NOT NULL THEN RAISE SQLSTATE 'OL001'; END IF;

    IF cardinality(seqs) > 0 THEN
      drawn := oncelog.draw();
      INSERT INTO oncelog.events (run, seq, id, type, body, place, chunk)
        SELECT e.*, drawn FROM unnest(event_runs, seqs, ids, types, bodies) WITH ORDINALITY e;
      INSERT INTO oncelog.unplaced VALUES (drawn, cardinality(seqs), writer_id);
    END IF;
    IF cardinality(replaced_seqs) > 0 THEN
      UPDATE oncelog.events e SET body = n.body
        FROM unnest(replaced_runs, replaced_seqs, replacements) n (run, seq, body)
        WHERE e.run = n.run AND e.seq = n.seq AND NOT e.erased;
    END IF;
    IF cardinality(keys) > 0 THEN
      INSERT INTO oncelog.entries
        SELECT * FROM unnest(keys, values_after) n (key, value) WHERE value IS NOT NULL
        ON CONFLICT (key) DO UPDATE SET value = excluded.value;
      DELETE FROM oncelog.entries WHERE key = ANY (ARRAY(
        SELECT key FROM unnest(keys, values_after) n (key, value) WHERE value IS NULL));
    END IF;
    RETURN QUERY SELECT 'chunk', int8send(drawn);
  EXCEPTION
    WHEN SQLSTATE 'OL001' THEN
      RETURN QUERY SELECT 'run', unnest(moved) UNION ALL SELECT 'key', unnest(taken);
    WHEN unique_violation THEN
      SELECT array_agg(n.run) INTO moved FROM unnest(event_runs, ids) n (run, id)
        WHERE (SELECT true FROM oncelog.events e WHERE NOT erased
               AND e.run || '\x00'::bytea || e.id = n.run || '\x00'::bytea || n.id);
      RETURN QUERY SELECT 'run', unnest(coalesce(moved, runs));
  END;
END $$;

-- See Lineage::plain.
UPDATE oncelog.store SET lineage = lineage || ' plain ' || (SELECT coalesce(max(last), 0) FROM oncelog.feed)
  WHERE lineage NOT LIKE '% plain %';
