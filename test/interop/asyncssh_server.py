"""Serves a folder with AsyncSSH's stock SFTP server. Arguments: folder, port, host key, user, password."""
import asyncio
import sys

import asyncssh

root, port, host_key, user, password = sys.argv[1:]


class Login(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, given_user, given_password):
        return (given_user, given_password) == (user, password)


async def main():
    server = await asyncssh.listen(
        "127.0.0.1",
        int(port),
        server_factory=Login,
        server_host_keys=[host_key],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=root),
    )
    await server.wait_closed()


asyncio.run(main())
