-- What the views need to be right at the moment they are read. None reads a table, so a reader
-- needs no right but SELECT on the views.

CREATE OR REPLACE FUNCTION ontick.lowest_bit(bits bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bit_count(((bits & -bits) - 1)::bit(64))::integer;

-- The first occurrence later than `after`, as events/cron.py finds it. `schedule` is five bit sets
-- (minutes, hours, days, months, weekdays), then 1 if one day field is enough.
CREATE OR REPLACE FUNCTION ontick.next_occurrence(schedule bigint[], after timestamptz)
RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    at timestamp := date_trunc('minute', after AT TIME ZONE 'UTC') + interval '1 minute';
    later bigint;
BEGIN
    -- The rarest schedule, 29 February on one weekday, takes under 2,000 steps.
    FOR step IN 1..10000 LOOP
        IF (schedule[4] >> date_part('month', at)::integer) & 1 = 0 THEN
            at := date_trunc('month', at) + interval '1 month';
            CONTINUE;
        END IF;
        IF ((schedule[3] >> date_part('day', at)::integer) & 1)
            + ((schedule[5] >> date_part('dow', at)::integer) & 1) + schedule[6] < 2 THEN
            at := date_trunc('day', at) + interval '1 day';
            CONTINUE;
        END IF;
        later := schedule[2] >> date_part('hour', at)::integer;
        IF later = 0 THEN
            at := date_trunc('day', at) + interval '1 day';
            CONTINUE;
        ELSIF later & 1 = 0 THEN
            at := date_trunc('hour', at) + ontick.lowest_bit(later) * interval '1 hour';
        END IF;
        later := schedule[1] >> date_part('minute', at)::integer;
        IF later <> 0 THEN
            RETURN (at + ontick.lowest_bit(later) * interval '1 minute') AT TIME ZONE 'UTC';
        END IF;
        at := date_trunc('hour', at) + interval '1 hour';
    END LOOP;
    RETURN NULL;
END $$;

-- to_char knows a zone's abbreviation only as the session's zone. The SET clause puts the
-- caller's back on return.
CREATE OR REPLACE FUNCTION ontick.zoned_text(at timestamptz, zone text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET timezone = 'UTC' AS $$
DECLARE
    in_utc text := to_char(at, '" ("HH24:MI" UTC)"');
    in_zone text;
BEGIN
    IF zone <> 'UTC' THEN
        BEGIN
            PERFORM set_config('timezone', zone, true);
        EXCEPTION WHEN invalid_parameter_value THEN
            -- A zone newer than this server's list must not break the view: UTC is still true.
            NULL;
        END;
    END IF;
    in_zone := to_char(at, 'Dy FMDD Mon, HH24:MI TZ');
    RETURN CASE WHEN in_zone LIKE '% UTC' THEN in_zone ELSE in_zone || in_utc END;
END $$;

-- As events/next_run.py words it.
CREATE OR REPLACE FUNCTION ontick.next_run_text(
    cron text, schedule bigint[], active boolean, draft boolean, zone text
) RETURNS text LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT active THEN 'Paused (inactive)'
    WHEN draft THEN 'Paused (draft — not published)'
    WHEN cron = '' THEN '—'
    ELSE coalesce(
        ontick.zoned_text(ontick.next_occurrence(schedule, now()), zone),
        'Invalid schedule — never runs'
    )
END;
