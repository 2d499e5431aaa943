// Asks for a user name and a password.

import { forgetCredentials, reasonOf, rememberCredentials, request } from "../api/client";
import { Brand } from "../components/brand";
import { PasswordField, TextField } from "../components/fields";
import { Failure } from "../components/status";
import { text, useSubmit } from "../hooks/use-submit";

async function logIn(form: FormData) {
  rememberCredentials(text(form, "username"), text(form, "password"));
  try {
    await request("GET", ["whoami"]);
  } catch (error) {
    forgetCredentials();
    // This is RabbitMQ's word for it, which the API keeps for the sake of scripts.
    const isMismatch = reasonOf(error) === "Not_Authorized";
    throw isMismatch ? new Error("The user name or the password is wrong.") : error;
  }
}

export function LoginPage({ onLogin }: { onLogin: () => void }) {
  const { busy, error, onSubmit } = useSubmit(logIn, onLogin);
  return (
    <main class="login">
      <form class="card" onSubmit={onSubmit}>
        <Brand />
        <TextField label="User name" name="username" autocomplete="username" required />
        <PasswordField label="Password" name="password" autocomplete="current-password" required />
        <Failure reason={error} />
        <button type="submit" class="solid" aria-disabled={busy}>
          Log in
        </button>
      </form>
    </main>
  );
}
