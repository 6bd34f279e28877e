PRAGMA application_id = 1818455666;
PRAGMA user_version = 1;
CREATE TABLE about (id TEXT NOT NULL, kind TEXT NOT NULL);
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, id TEXT NOT NULL UNIQUE,
    user TEXT NOT NULL, item TEXT NOT NULL, value REAL NOT NULL);
CREATE TABLE choices (
    position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, id TEXT NOT NULL UNIQUE,
    policy TEXT NOT NULL, context TEXT, arm TEXT NOT NULL, probability REAL NOT NULL);
CREATE TABLE rewards (
    position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL,
    id TEXT NOT NULL UNIQUE REFERENCES choices (id), reward REAL NOT NULL);
INSERT INTO about VALUES ('0123456789abcdef', 'ratings');
INSERT INTO events VALUES
    (1, 1700000000.5, 'e1', 'ann', '007', 5),
    (2, 1700000001.5, 'e2', 'bob', '7', 0),
    (3, 1700000002.5, 'e3', 'ann', '007', 4);
INSERT INTO choices VALUES
    (1, 1700000003.5, 'c1', 'lin-thompson', '[0.5, 1.0]', 'a', 0.5),
    (2, 1700000004.5, 'c2', 'lin-thompson', '[2.0, 3.0]', 'b', 0.25);
INSERT INTO rewards VALUES (1, 1700000005.5, 'c1', 1);
