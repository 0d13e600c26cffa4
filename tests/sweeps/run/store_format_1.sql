-- A store of format 1, as users have them on disk. Never edit it: add a file for a new format.
PRAGMA application_id = 1146312528;
PRAGMA user_version = 1;
CREATE TABLE grids (id INTEGER PRIMARY KEY, searches TEXT NOT NULL UNIQUE);
CREATE TABLE outputs (source TEXT NOT NULL, grid INTEGER NOT NULL REFERENCES grids, record TEXT NOT NULL, UNIQUE (source, grid));
INSERT INTO grids VALUES (1, 'narrow wide exact');
INSERT INTO outputs VALUES ('dog', 1, '[[[[[7,9],-2.5,true,"K\u00f6ter"]],[[[8,1],-1.25,false,"Hund"]]],[0,1,1],[2,9,30],[0,0,1]]');
