"""The browser editor: its server here, its page in static/.

The page is plain ES modules with JSDoc types, which are generated from `protocol/`, and has no build step. Each tab has
one WebSocket and one `Editor`, and gets its pictures as binary frames. Files and small pictures go by HTTP.

One worker thread computes for all tabs, a frame at a time, and the newest pointer event replaces one that is still
waiting, so lag does not build up. Long work is a generator that yields after each small piece, so it can be cancelled
and other tabs get their turns. Another thread writes each tab's session to the work folder, and only connected tabs
are held in memory.
"""
