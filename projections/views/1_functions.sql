-- What the views need to be right at the moment they are read. None reads a table, so a reader
-- needs no right but SELECT on the views.

-- The first of a sorted list of times that is still to come; null if all have passed.
CREATE OR REPLACE FUNCTION ontick.next_of(upcoming timestamptz[]) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN upcoming[width_bucket(now(), upcoming) + 1];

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

-- Unless its schedule ends, a list runs out only if no projector has made it again for hours.
CREATE OR REPLACE FUNCTION ontick.next_of_text(upcoming timestamptz[], ends boolean, zone text)
RETURNS text LANGUAGE sql STABLE
RETURN coalesce(
    ontick.zoned_text(ontick.next_of(upcoming), coalesce(zone, 'UTC')),
    CASE WHEN ends THEN 'Ended — no more runs' ELSE 'Unknown (no projector is running)' END
);
