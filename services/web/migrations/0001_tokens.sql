-- Only SHA-256 digests are kept: a secret is 256 random bits, so a slow hash would add nothing.
create table ontick_auth.tokens (
    token_id text primary key,
    digest bytea not null unique,
    org text not null,
    user_name text not null,
    role text not null check (role in ('viewer', 'editor', 'admin')),
    name text not null,
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);

create table ontick_auth.sessions (
    digest bytea primary key,
    token_id text not null references ontick_auth.tokens on delete cascade,
    expires_at timestamptz not null
);

create index on ontick_auth.sessions (expires_at);
